package io.batchbus.os.linux;

import io.batchbus.BatchbusException;

/** The kernel refused a call. */
public final class SystemCallException extends BatchbusException {
  static final int ENOENT = 2;
  static final int EINTR = 4;
  static final int EAGAIN = 11;
  static final int ECONNREFUSED = 111;

  private static final long serialVersionUID = 1;

  private final int errno;

  SystemCallException(int errno, String message) {
    super(message);
    this.errno = errno;
  }

  /** Returns whether a connection failed because no process listens there. */
  public boolean nobodyListens() {
    return errno == ENOENT || errno == ECONNREFUSED;
  }

  /** Returns whether the call could succeed later. */
  public boolean wouldBlock() {
    return errno == EAGAIN;
  }
}
