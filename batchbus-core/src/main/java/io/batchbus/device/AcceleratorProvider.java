package io.batchbus.device;

/** Opens GPUs. The module batchbus-cuda provides it as a service. */
public interface AcceleratorProvider {
  /**
   * Returns the name by which every process knows {@code cuda}, {@code cuda:N}, or the GPU with
   * that UUID. It does not open the GPU.
   */
  String idOf(String name);

  Accelerator open(String id);
}
