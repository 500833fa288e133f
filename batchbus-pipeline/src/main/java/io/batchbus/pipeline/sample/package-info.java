/** What a kind of sample implements, and what all kinds share. */
package io.batchbus.pipeline.sample;
