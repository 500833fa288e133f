package io.batchbus.cli.serve;

import io.batchbus.pipeline.StreamNames;
import io.batchbus.pipeline.image.decode.ImageDecoder;
import io.batchbus.pipeline.spec.SpecJson;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.protocol.NameReservation;
import java.util.List;

/**
 * The server that Python's {@code load} starts. A job waits for it, so it does without picocli,
 * which takes a fifth of a second. The spec comes from the input, and its first line is its name.
 */
public final class LoadServer {
  public static final List<String> ARGUMENTS = List.of("serve", "--spec-from-input", "-");

  private LoadServer() {}

  public static void run() {
    Thread.ofPlatform().daemon().start(LoadServer::loadDecoders);
    StreamSpec spec = SpecJson.read(System.in);
    switch (StreamNames.claimFirst(StreamNames.forLoad(spec), spec)) {
      case StreamNames.Reserved(NameReservation reservation) ->
          ForegroundStream.serve(reservation, spec, _ -> List.of(reservation.name()));
      case StreamNames.Taken taken -> System.out.println(taken.name());
    }
  }

  private static void loadDecoders() {
    try {
      ImageDecoder.loadLibraries();
    } catch (RuntimeException | LinkageError _) {
      // A stream that needs them tries again, and reports it.
    }
  }
}
