/** Calls the CUDA driver, and keeps a stream's pools on GPUs. */
package io.batchbus.cuda;
