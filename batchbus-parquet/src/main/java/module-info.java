import org.jspecify.annotations.NullMarked;

/** Lets the pipeline read Parquet. */
@NullMarked
module io.batchbus.parquet {
  requires static org.jspecify;
  requires com.github.luben.zstd_jni;
  requires dev.hardwood.core;
  requires io.batchbus.pipeline;
  requires java.logging;
  requires org.apache.commons.io;
  requires org.xerial.snappy;

  provides io.batchbus.pipeline.source.parquet.ParquetReader with
      io.batchbus.parquet.HardwoodParquet;
}
