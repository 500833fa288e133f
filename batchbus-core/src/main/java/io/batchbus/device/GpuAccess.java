package io.batchbus.device;

import java.util.Optional;
import java.util.function.Function;

/**
 * Lets a server upload for its consumers, on the GPUs that they name.
 *
 * @param opener takes a GPU's id
 * @param own the id of a GPU on which it does so even for a single consumer
 */
public record GpuAccess(Function<String, Accelerator> opener, Optional<String> own) {}
