/** Zip archives, whose members are read as the files of a folder are. */
package io.batchbus.pipeline.source.zip;
