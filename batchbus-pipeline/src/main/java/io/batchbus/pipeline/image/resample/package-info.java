/** Applies a geometry to pixels, in one pass. */
package io.batchbus.pipeline.image.resample;
