package io.batchbus.pipeline.image.decode;

/**
 * A class for each pixel, row by row.
 *
 * @param isLossy whether its file keeps the values only roughly
 */
@SuppressWarnings("ArrayRecordComponent") // Never compared.
public record Mask(int[] values, int width, int height, boolean isLossy) {}
