package io.batchbus.reader;

/** Some rows of one block. Whoever has a piece is one user of that block's lease. */
record Piece(int block, int firstRow, int rows, boolean viewable) {}
