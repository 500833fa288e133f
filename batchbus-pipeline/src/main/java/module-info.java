import org.jspecify.annotations.NullMarked;

/** The built-in pipeline: image folders, decoders and transforms. */
@NullMarked
module io.batchbus.pipeline {
  requires static org.jspecify;
  requires io.batchbus;
  requires java.desktop;
  requires jdk.incubator.vector;

  exports io.batchbus.pipeline to
      io.batchbus.cli;
  exports io.batchbus.pipeline.folder to
      io.batchbus.cli;
  exports io.batchbus.pipeline.transform to
      io.batchbus.cli;
}
