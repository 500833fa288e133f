package io.batchbus.spec;

import io.batchbus.protocol.Frame;
import java.util.List;

/** Tells whether a stream is the one that a caller asks for. It may wait for storage. */
public interface SpecMatcher {
  /**
   * How the stream differs, if it does.
   *
   * @param isSuperseded whether jobs will start another stream in its place
   * @param added the name of the stream that now serves the spec beside it; empty if none does
   */
  record Match(List<Frame.Difference> differences, boolean isSuperseded, String added) {}

  /** If it adds, a spec that differs only in its recipe is started in the same server. */
  Match match(byte[] json, boolean adds);
}
