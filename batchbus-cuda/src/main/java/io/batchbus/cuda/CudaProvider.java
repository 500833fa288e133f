package io.batchbus.cuda;

import io.batchbus.device.Accelerator;
import io.batchbus.device.AcceleratorProvider;

/** Lets a server open NVIDIA's GPUs. */
public final class CudaProvider implements AcceleratorProvider {
  public CudaProvider() {}

  @Override
  public String idOf(String name) {
    return Gpu.idOf(Gpu.find(name));
  }

  @Override
  public Accelerator open(String id) {
    return new CudaAccelerator(new Gpu(id));
  }
}
