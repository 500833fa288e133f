package io.batchbus.os.linux;

import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_SHORT;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * A Unix stream socket that never blocks. The JDK's own cannot carry descriptors.
 *
 * <pre>
 * The scratch memory of sendmsg and recvmsg:
 *   0 msghdr   16 iov  24 iovlen  32 control  40 controllen  48 flags
 *  56 iovec    56 base  64 length
 *  72 cmsghdr  72 length  80 level  84 type  88 descriptor
 * </pre>
 */
public final class UnixSocket implements AutoCloseable {
  private static final int HEADER_IOV = 16;
  private static final int HEADER_IOV_COUNT = 24;
  private static final int HEADER_CONTROL = 32;
  private static final int HEADER_CONTROL_BYTES = 40;
  private static final int IOV_BASE = 56;
  private static final int IOV_BYTES = 64;
  private static final int CONTROL = 72;
  private static final int CONTROL_LEVEL = 80;
  private static final int CONTROL_TYPE = 84;
  private static final int CONTROL_DESCRIPTOR = 88;
  private static final int CONTROL_BYTES = 20; // Room for exactly one descriptor.
  private static final int SCRATCH_BYTES = 96;

  private static final short AF_UNIX = 1;
  private static final int SOCK_STREAM = 1;
  private static final int SOL_SOCKET = 1;
  private static final int SCM_RIGHTS = 1;
  private static final int SO_PEERCRED = 17;
  private static final int MSG_NOSIGNAL = 0x4000;
  private static final int MSG_CMSG_CLOEXEC = 0x40000000;
  private static final int ADDRESS_BYTES = 110;
  private static final int BACKLOG = 1024;
  private static final int FLAGS = Libc.O_CLOEXEC | Libc.O_NONBLOCK;

  /** The process at the other end, as the kernel names it. */
  public record Peer(int pid, int userId) {}

  private final Descriptor descriptor;
  private final MemorySegment scratch = Arena.ofAuto().allocate(SCRATCH_BYTES, Long.BYTES);

  private UnixSocket(int number) {
    descriptor = new Descriptor(number);
  }

  public static UnixSocket connect(Path path) {
    return open(Libc.CONNECT, path);
  }

  public static UnixSocket listen(Path path) {
    UnixSocket socket = open(Libc.BIND, path);
    Libc.LISTEN.call(socket.descriptor.number(), BACKLOG);
    return socket;
  }

  private static UnixSocket open(Libc connectOrBind, Path path) {
    UnixSocket socket = new UnixSocket(Libc.SOCKET.call(AF_UNIX, SOCK_STREAM | FLAGS));
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment address = arena.allocate(ADDRESS_BYTES, Short.BYTES);
      address.set(JAVA_SHORT, 0, AF_UNIX);
      address.setString(Short.BYTES, path.toString());
      connectOrBind.call(socket.descriptor.number(), address.address(), ADDRESS_BYTES);
      return socket;
    } catch (RuntimeException e) {
      socket.close();
      throw e;
    }
  }

  /** Returns the next waiting caller, or null. */
  public @Nullable UnixSocket accept() {
    int number = Libc.ACCEPT4.attempt(descriptor.number(), 0, 0, FLAGS);
    return number < 0 ? null : new UnixSocket(number);
  }

  public Descriptor descriptor() {
    return descriptor;
  }

  public Peer peer() {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment ids = arena.allocate(JAVA_INT, 3);
      MemorySegment size = arena.allocateFrom(JAVA_INT, (int) ids.byteSize());
      Libc.GETSOCKOPT.call(
          descriptor.number(), SOL_SOCKET, SO_PEERCRED, ids.address(), size.address());
      return new Peer(ids.getAtIndex(JAVA_INT, 0), ids.getAtIndex(JAVA_INT, 1));
    }
  }

  /** Sends what fits from a direct buffer. Returns false if the peer is gone. */
  public boolean send(ByteBuffer bytes, @Nullable Descriptor attached) {
    describe(bytes, attached == null ? 0 : CONTROL_BYTES);
    if (attached != null) {
      scratch.set(JAVA_LONG, CONTROL, CONTROL_BYTES);
      scratch.set(JAVA_INT, CONTROL_LEVEL, SOL_SOCKET);
      scratch.set(JAVA_INT, CONTROL_TYPE, SCM_RIGHTS);
      scratch.set(JAVA_INT, CONTROL_DESCRIPTOR, attached.number());
    }
    return advance(
        bytes, Libc.SENDMSG.attempt(descriptor.number(), scratch.address(), MSG_NOSIGNAL));
  }

  /** Reads what has come into a direct buffer that has room. Returns false if the peer is gone. */
  public boolean receive(ByteBuffer bytes, Consumer<Descriptor> attached) {
    describe(bytes, CONTROL_BYTES);
    int count = Libc.RECVMSG.attempt(descriptor.number(), scratch.address(), MSG_CMSG_CLOEXEC);
    if (count > 0 && scratch.get(JAVA_INT, CONTROL_TYPE) == SCM_RIGHTS) {
      attached.accept(new Descriptor(scratch.get(JAVA_INT, CONTROL_DESCRIPTOR)));
    }
    return count != 0 && advance(bytes, count);
  }

  private void describe(ByteBuffer bytes, int controlBytes) {
    scratch.fill((byte) 0);
    scratch.set(JAVA_LONG, HEADER_IOV, scratch.address() + IOV_BASE);
    scratch.set(JAVA_LONG, HEADER_IOV_COUNT, 1);
    scratch.set(JAVA_LONG, HEADER_CONTROL, scratch.address() + CONTROL);
    scratch.set(JAVA_LONG, HEADER_CONTROL_BYTES, controlBytes);
    scratch.set(JAVA_LONG, IOV_BASE, MemorySegment.ofBuffer(bytes).address());
    scratch.set(JAVA_LONG, IOV_BYTES, bytes.remaining());
  }

  private static boolean advance(ByteBuffer bytes, int count) {
    if (count < 0) {
      return Libc.errno() == SystemCallException.EAGAIN;
    }
    bytes.position(bytes.position() + count);
    return true;
  }

  @Override
  public void close() {
    descriptor.close();
  }
}
