package io.batchbus.cli.serve;

import io.batchbus.BatchbusException;
import io.batchbus.cuda.Gpu;
import io.batchbus.device.Accelerator;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.StreamOptions;
import java.util.Optional;

/** Opens the GPU that a stream uploads to. */
final class Devices {
  private Devices() {}

  static Optional<Accelerator> open(StreamOptions options) {
    try {
      return options.text(Option.DEVICE).filter(name -> !name.equals("cpu")).map(Gpu::open);
    } catch (BatchbusException e) {
      if (!options.isSet(Option.DEVICE_IF_POSSIBLE)) {
        throw e;
      }
      System.err.println("warning: each job uploads its own batches, since " + e.getMessage());
      return Optional.empty();
    }
  }
}
