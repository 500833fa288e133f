package io.batchbus.pipeline;

import io.batchbus.BatchbusException;
import io.batchbus.device.Accelerator;
import io.batchbus.device.AcceleratorProvider;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.StreamOptions;
import java.util.Optional;
import java.util.ServiceLoader;

/** Opens the GPU that a stream uploads to. */
public final class Devices {
  private Devices() {}

  public static Optional<Accelerator> open(StreamOptions options) {
    try {
      return options.text(Option.DEVICE).filter(name -> !name.equals("cpu")).map(Devices::open);
    } catch (BatchbusException e) {
      if (!options.isSet(Option.DEVICE_IF_POSSIBLE)) {
        throw e;
      }
      // Only the Python client sets that option, and it reads its server's warnings from here.
      System.err.println("warning: each job uploads its own batches, since " + e.getMessage());
      return Optional.empty();
    }
  }

  private static Accelerator open(String name) {
    String missing = "a GPU needs the module io.batchbus:batchbus-cuda. Add it to the class path";
    return ServiceLoader.load(AcceleratorProvider.class)
        .findFirst()
        .orElseThrow(() -> new BatchbusException(missing))
        .open(name);
  }
}
