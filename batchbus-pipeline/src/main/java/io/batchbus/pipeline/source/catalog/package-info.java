/** What a kind of source implements: above all the catalog, which numbers its samples. */
package io.batchbus.pipeline.source.catalog;
