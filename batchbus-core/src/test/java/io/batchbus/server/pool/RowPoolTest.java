package io.batchbus.server.pool;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.source.Field;
import java.util.List;
import java.util.OptionalLong;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;

class RowPoolTest {
  private static final long MIB = 1 << 20;
  private static final List<Field> ONE_MIB =
      List.of(new Field("x", ElementType.UINT8, List.of(1 << 20)));

  @Test
  void tooLittleMemoryIsAnErrorWithTheBytesNeededAndFree() {
    BatchbusException error =
        assertThrows(
            BatchbusException.class,
            () ->
                new RowPool(
                    "t", ONE_MIB, RowPool.USUAL_ROWS, OptionalLong.empty(), () -> 67 * MIB));
    assertTrue(
        error.getMessage().contains("4.0 MiB of memory, and 3.0 MiB are free"), error.getMessage());
  }

  @Test
  void thePoolShrinksToHalfOfWhatIsFree() {
    try (RowPool pool =
        new RowPool("t", ONE_MIB, RowPool.USUAL_ROWS, OptionalLong.empty(), () -> 128 * MIB)) {
      assertEquals(32 * MIB, pool.layout().fileBytes());
    }
  }

  @Test
  void thePoolStopsGrowingWhenOthersHaveTakenTheMemory() {
    AtomicLong free = new AtomicLong(128 * MIB);
    try (RowPool pool =
        new RowPool("t", ONE_MIB, RowPool.USUAL_ROWS, OptionalLong.empty(), free::get)) {
      assertTrue(pool.reserve(4));
      free.set(10 * MIB);
      assertFalse(pool.reserve(5));
    }
  }
}
