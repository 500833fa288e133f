package io.batchbus.spec;

import io.batchbus.protocol.Frame;
import java.util.List;

/** Tells whether a stream is the one that a caller asks for. It may wait for storage. */
public interface SpecMatcher {
  /**
   * How the stream differs, if it does.
   *
   * @param isSuperseded whether jobs will start another stream in its place
   */
  record Match(List<Frame.Difference> differences, boolean isSuperseded) {}

  Match match(byte[] json);
}
