package io.batchbus.reader;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.os.linux.MemoryFile;
import io.batchbus.os.linux.PageMap;
import io.batchbus.reader.RegionViews.Span;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** Some AArch64 kernels have pages of 64 KiB, and a write then copies all of one. */
@Timeout(30)
class LargePagesTest {
  private static final long PAGE = 64 << 10;
  private static final long SMALL_PAGE = 4 << 10;

  @Test
  void viewsShareNoPageAndAreJoinedOnlyAtWholeOnes() {
    try (MemoryFile file = new MemoryFile("pages", 64 * PAGE);
        PageMap pageMap = new PageMap();
        RegionViews views =
            new RegionViews(file.descriptor(), pageMap, new Span(0, 64 * PAGE), PAGE)) {
      long joint = 5 * PAGE + SMALL_PAGE;
      long first = addressOf(views, new Span(0, joint));
      assertNotEquals(first + joint, addressOf(views, new Span(joint, 11 * PAGE)));
      assertEquals(first + 20 * PAGE, addressOf(views, new Span(20 * PAGE, 25 * PAGE)));

      Span last = new Span(40 * PAGE, 45 * PAGE + 1);
      assertTrue(views.view(List.of(new Span(1, joint), last), this).isEmpty());
      assertTrue(views.view(List.of(new Span(1, 5 * PAGE), last), this).isPresent());
    }
  }

  private long addressOf(RegionViews views, Span rows) {
    return views.view(List.of(rows), this).orElseThrow().memory().address();
  }
}
