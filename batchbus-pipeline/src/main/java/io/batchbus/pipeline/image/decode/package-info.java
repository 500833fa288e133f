/** Decodes a region of an image file to RGB. */
package io.batchbus.pipeline.image.decode;
