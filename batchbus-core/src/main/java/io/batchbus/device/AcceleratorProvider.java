package io.batchbus.device;

/** Opens GPUs. The module batchbus-cuda provides it as a service. */
public interface AcceleratorProvider {
  /** Opens {@code cuda}, {@code cuda:N}, or the GPU with that UUID. */
  Accelerator open(String name);
}
