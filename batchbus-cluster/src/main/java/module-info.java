import org.jspecify.annotations.NullMarked;

/** What a stream does over the network, when it is asked to. */
@NullMarked
@SuppressWarnings("requires-automatic")
module io.batchbus.cluster {
  requires static org.jspecify;
  requires io.batchbus.pipeline;
  requires io.grpc;
  requires io.grpc.netty.shaded;
  requires io.grpc.stub;
  requires java.logging;

  exports io.batchbus.cluster to
      io.batchbus.cli;

  provides io.batchbus.pipeline.Network.Provider with
      io.batchbus.cluster.NetworkEndpoints.Provider;
}
