/** Finds out what kind of source a name means, lists it, and serves its samples. */
package io.batchbus.pipeline.source;
