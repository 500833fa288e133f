/** Folders and prefixes in buckets, with a class for each subfolder. */
package io.batchbus.pipeline.source.folder;
