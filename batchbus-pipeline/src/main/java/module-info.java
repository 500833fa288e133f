import org.jspecify.annotations.NullMarked;

/** The built-in pipeline. Start at {@link io.batchbus.serve.BatchServer}. */
@NullMarked
module io.batchbus.pipeline {
  requires static org.jspecify;
  requires static jdk.incubator.vector;
  requires transitive io.batchbus;
  requires com.fasterxml.jackson.core;
  requires java.desktop;
  requires org.apache.commons.compress;
  requires org.apache.commons.csv;
  requires org.apache.commons.io;
  requires org.apache.commons.text;
  requires org.snakeyaml.engine.v2;
  requires org.tomlj;

  exports io.batchbus.serve;
  exports io.batchbus.pipeline to
      io.batchbus.cli,
      io.batchbus.cluster;
  exports io.batchbus.pipeline.cache to
      io.batchbus.cli,
      io.batchbus.cluster;
  exports io.batchbus.pipeline.codec to
      io.batchbus.cli,
      io.batchbus.ffmpeg;
  exports io.batchbus.pipeline.image.decode to
      io.batchbus.cli,
      io.batchbus.ffmpeg;
  exports io.batchbus.pipeline.inspect to
      io.batchbus.cli;
  exports io.batchbus.pipeline.recipe to
      io.batchbus.cli;
  exports io.batchbus.pipeline.sample to
      io.batchbus.cli;
  exports io.batchbus.pipeline.source to
      io.batchbus.cli;
  exports io.batchbus.pipeline.source.arrow to
      io.batchbus.arrow;
  exports io.batchbus.pipeline.source.catalog to
      io.batchbus.cli;
  exports io.batchbus.pipeline.source.parquet to
      io.batchbus.parquet;
  exports io.batchbus.pipeline.source.table to
      io.batchbus.arrow,
      io.batchbus.parquet;
  exports io.batchbus.pipeline.spec to
      io.batchbus.cli,
      io.batchbus.cluster;
  exports io.batchbus.pipeline.stage to
      io.batchbus.cli,
      io.batchbus.onnx;
  exports io.batchbus.pipeline.storage to
      io.batchbus.arrow,
      io.batchbus.cli,
      io.batchbus.ffmpeg,
      io.batchbus.parquet,
      io.batchbus.s3;

  uses io.batchbus.device.AcceleratorProvider;
  uses io.batchbus.pipeline.Network.Provider;
  uses io.batchbus.pipeline.codec.Codecs;
  uses io.batchbus.pipeline.stage.Models;
  uses io.batchbus.pipeline.source.arrow.ArrowReader;
  uses io.batchbus.pipeline.source.parquet.ParquetReader;
  uses io.batchbus.pipeline.storage.Storage.Provider;
}
