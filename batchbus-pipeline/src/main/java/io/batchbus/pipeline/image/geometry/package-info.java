/** Crops, resizes, padding and flips, as mappings that touch no pixel. */
package io.batchbus.pipeline.image.geometry;
