package io.batchbus.protocol;

import io.batchbus.os.linux.Descriptor;
import io.batchbus.os.linux.UnixSocket;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/** Frames over a socket. Nothing here blocks: what does not fit waits for the next flush. */
public final class Connection implements AutoCloseable {
  private static final int FIRST_BUFFER_BYTES = 4096;
  private static final int MAX_PAYLOAD_BYTES = 1 << 28;

  private final UnixSocket socket;
  private ByteBuffer input = ByteBuffer.allocateDirect(FIRST_BUFFER_BYTES).flip();
  private ByteBuffer output = ByteBuffer.allocateDirect(FIRST_BUFFER_BYTES);
  private @Nullable Descriptor toSend;
  private @Nullable Descriptor received;
  private boolean peerGone;
  private long payloadBytes;

  public Connection(UnixSocket socket) {
    this.socket = socket;
  }

  public UnixSocket socket() {
    return socket;
  }

  public void queue(Frame frame) {
    byte[] bytes = FrameEncoder.encode(frame);
    if (output.remaining() < bytes.length) {
      output = ByteBuffer.allocateDirect(2 * output.capacity() + bytes.length).put(output.flip());
    }
    output.put(bytes);
    payloadBytes += frame instanceof Frame.Part ? bytes.length : 0;
  }

  /** Returns whether over that much is queued, apart from the latest payloads. */
  public boolean isBackedUp(int bytes) {
    return output.position() > bytes + Math.min(payloadBytes, MAX_PAYLOAD_BYTES);
  }

  /** Queues a frame with a descriptor, which arrives no later than it and stays the caller's. */
  public void queue(Frame frame, Descriptor attached) {
    toSend = attached;
    queue(frame);
  }

  public int queuedBytes() {
    return output.position();
  }

  public void flush() {
    if (output.position() == 0) {
      return;
    }
    if (!socket.send(output.flip(), toSend)) {
      output.position(output.limit()); // Reading will tell why the peer left.
    }
    if (output.position() > 0) {
      toSend = null;
    }
    output.compact();
    payloadBytes = Math.min(payloadBytes, output.position());
  }

  /** Reads from the socket once. Call it when {@link #next} has returned null. */
  public void fill() {
    input =
        input.remaining() == input.capacity()
            ? ByteBuffer.allocateDirect(2 * input.capacity()).put(input)
            : input.compact();
    peerGone |= !socket.receive(input, this::keep);
    input.flip();
  }

  private void keep(Descriptor descriptor) {
    if (received != null) {
      received.close();
    }
    received = descriptor;
  }

  /** Returns the next frame that has been read whole, or null. */
  public @Nullable Frame next() {
    return FrameDecoder.decode(input);
  }

  public void discardInput() {
    input.position(input.limit());
  }

  /** Returns whether the peer has closed its end, and all that it sent has been read. */
  public boolean peerGone() {
    return peerGone;
  }

  /** Hands over the descriptor that came with a frame. */
  public Descriptor takeDescriptor() {
    Descriptor descriptor = received;
    if (descriptor == null) {
      throw new ProtocolException(
          "the stream's memory did not arrive: this process may be out of descriptors (ulimit -n)");
    }
    received = null;
    return descriptor;
  }

  @Override
  public void close() {
    socket.close();
    if (received != null) {
      received.close();
    }
  }
}
