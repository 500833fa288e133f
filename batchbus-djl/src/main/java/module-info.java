import org.jspecify.annotations.NullMarked;

/** Batchbus streams for the Deep Java Library. */
@NullMarked
module io.batchbus.djl {
  requires static transitive org.jspecify;
  requires transitive ai.djl.api;
  requires transitive io.batchbus;
  requires io.batchbus.cuda;

  exports io.batchbus.djl;
}
