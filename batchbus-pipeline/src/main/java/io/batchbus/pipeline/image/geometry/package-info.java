/** Crops, resizes and flips, as mappings that touch no pixel. */
package io.batchbus.pipeline.image.geometry;
