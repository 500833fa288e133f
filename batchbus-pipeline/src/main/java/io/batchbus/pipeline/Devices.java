package io.batchbus.pipeline;

import io.batchbus.BatchbusException;
import io.batchbus.device.AcceleratorProvider;
import io.batchbus.device.GpuAccess;
import io.batchbus.pipeline.spec.Option;
import io.batchbus.pipeline.spec.StreamOptions;
import java.util.Optional;
import java.util.ServiceLoader;

/** Decides whether a stream may use GPUs. It opens none. */
public final class Devices {
  private Devices() {}

  /** Throws if the options name a GPU that is not there. */
  public static Optional<GpuAccess> checked(StreamOptions options) {
    Optional<String> own = named(options).map(name -> provider().idOf(name));
    boolean isForAnyJob = options.isSet(Option.ON_DEMAND) && !options.isGiven(Option.DEVICE);
    return access(own, isForAnyJob);
  }

  /** A producer gives its GPU's id. If the server cannot open that, the batches go by the host. */
  public static Optional<GpuAccess> ofProducer(StreamOptions options, boolean isForAnyJob) {
    return access(named(options), isForAnyJob);
  }

  private static Optional<GpuAccess> access(Optional<String> own, boolean isForAnyJob) {
    return own.isPresent() || isForAnyJob
        ? Optional.of(new GpuAccess(id -> provider().open(id), own))
        : Optional.empty();
  }

  private static Optional<String> named(StreamOptions options) {
    return options.text(Option.DEVICE).filter(name -> !name.equals("cpu"));
  }

  private static AcceleratorProvider provider() {
    String missing = "a GPU needs the module io.batchbus:batchbus-cuda. Add it to the class path";
    return ServiceLoader.load(AcceleratorProvider.class)
        .findFirst()
        .orElseThrow(() -> new BatchbusException(missing));
  }
}
