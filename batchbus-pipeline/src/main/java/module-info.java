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

  exports io.batchbus.serve;
  exports io.batchbus.pipeline to
      io.batchbus.cli;
  exports io.batchbus.pipeline.shard to
      io.batchbus.parquet;
  exports io.batchbus.pipeline.storage to
      io.batchbus.parquet,
      io.batchbus.s3;
  exports io.batchbus.pipeline.transform to
      io.batchbus.cli;

  uses io.batchbus.pipeline.shard.Parquet;
  uses io.batchbus.pipeline.storage.Storage.Provider;
}
