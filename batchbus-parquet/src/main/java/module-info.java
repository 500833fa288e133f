import org.jspecify.annotations.NullMarked;

/** Lets the pipeline read Parquet. */
@NullMarked
module io.batchbus.parquet {
  requires static org.jspecify;
  requires dev.hardwood.core;
  requires io.batchbus.pipeline;
  requires java.logging;
  requires org.xerial.snappy;

  provides io.batchbus.pipeline.source.parquet.ParquetReader with
      io.batchbus.parquet.HardwoodParquet;
}
