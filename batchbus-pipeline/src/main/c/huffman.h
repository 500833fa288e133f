#ifndef BATCHBUS_HUFFMAN_H
#define BATCHBUS_HUFFMAN_H

#include "request.h"

#include <jpeglib.h>

/*
 * Fills the requested part of the planes, if the file is an ordinary one, and returns whether it is.
 * Call it right after jpeg_start_decompress.
 */
int read_ordinary_scan(j_decompress_ptr jpeg, struct request *request);

#endif
