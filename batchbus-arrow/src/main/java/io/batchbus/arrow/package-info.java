/**
 * Reads Arrow's stream and file formats.
 *
 * <p>Apache Arrow's {@code arrow-format} parses the metadata, and we look the values up in their
 * buffers. Its {@code arrow-vector} would load every column of a record batch, so listing would
 * read all the media. It also does not tell where a value lies in the file.
 */
package io.batchbus.arrow;
