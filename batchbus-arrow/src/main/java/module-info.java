import org.jspecify.annotations.NullMarked;

/** Lets the pipeline read Arrow. */
@NullMarked
module io.batchbus.arrow {
  requires static org.jspecify;
  requires com.github.luben.zstd_jni;
  requires io.batchbus.pipeline;
  requires org.apache.arrow.format;
  requires org.lz4.java;

  provides io.batchbus.pipeline.source.arrow.ArrowReader with
      io.batchbus.arrow.IpcArrow;
}
