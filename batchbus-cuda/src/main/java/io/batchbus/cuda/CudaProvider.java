package io.batchbus.cuda;

import io.batchbus.device.Accelerator;
import io.batchbus.device.AcceleratorProvider;

/** Lets a stream of the built-in pipeline open a GPU. */
public final class CudaProvider implements AcceleratorProvider {
  public CudaProvider() {}

  @Override
  public Accelerator open(String name) {
    return Gpu.open(name);
  }
}
