import org.jspecify.annotations.NullMarked;

/** The {@code batchbus} command. */
@NullMarked
open module io.batchbus.cli {
  requires static org.jspecify;
  requires com.fasterxml.jackson.core;
  requires io.batchbus.cluster;
  requires io.batchbus.cuda;
  requires info.picocli;
  requires io.batchbus;
  requires io.batchbus.pipeline;
  requires java.desktop;
  requires jdk.httpserver;
}
