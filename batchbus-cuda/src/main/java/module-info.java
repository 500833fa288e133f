import org.jspecify.annotations.NullMarked;

/** Binds the CUDA driver, which is loaded only when a GPU is asked for. */
@NullMarked
module io.batchbus.cuda {
  requires static org.jspecify;
  requires transitive io.batchbus;

  exports io.batchbus.cuda to
      io.batchbus.cli,
      io.batchbus.djl;

  provides io.batchbus.device.AcceleratorProvider with
      io.batchbus.cuda.CudaProvider;
}
