import org.jspecify.annotations.NullMarked;

/**
 * Reads and serves Batchbus streams. Start at {@link io.batchbus.reader.BatchReader} and {@link
 * io.batchbus.producer.BatchProducer}.
 */
@NullMarked
module io.batchbus {
  requires static org.jspecify;

  exports io.batchbus;
  exports io.batchbus.producer;
  exports io.batchbus.reader;
  exports io.batchbus.device to
      io.batchbus.cli,
      io.batchbus.cuda,
      io.batchbus.pipeline;
  exports io.batchbus.os.linux to
      io.batchbus.cli,
      io.batchbus.ffmpeg,
      io.batchbus.onnx,
      io.batchbus.pipeline;
  exports io.batchbus.planner to
      io.batchbus.cli,
      io.batchbus.pipeline;
  exports io.batchbus.planner.order to
      io.batchbus.pipeline;
  exports io.batchbus.planner.shard to
      io.batchbus.cli,
      io.batchbus.cluster,
      io.batchbus.pipeline;
  exports io.batchbus.protocol to
      io.batchbus.cli,
      io.batchbus.pipeline;
  exports io.batchbus.server to
      io.batchbus.cli,
      io.batchbus.cluster,
      io.batchbus.pipeline;
  exports io.batchbus.server.connection to
      io.batchbus.cli,
      io.batchbus.pipeline;
  exports io.batchbus.server.remote to
      io.batchbus.cli,
      io.batchbus.cluster,
      io.batchbus.pipeline;
  exports io.batchbus.server.source to
      io.batchbus.cli,
      io.batchbus.pipeline;
  exports io.batchbus.source to
      io.batchbus.cli,
      io.batchbus.cluster,
      io.batchbus.ffmpeg,
      io.batchbus.pipeline;
  exports io.batchbus.spec to
      io.batchbus.cli,
      io.batchbus.pipeline;
  exports io.batchbus.text to
      io.batchbus.cli,
      io.batchbus.cluster,
      io.batchbus.ffmpeg,
      io.batchbus.onnx,
      io.batchbus.pipeline,
      io.batchbus.s3;
}
