package io.batchbus.pipeline.source.catalog;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.AbstractList;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.RandomAccess;
import org.jspecify.annotations.Nullable;

/**
 * A list of texts that takes about 1.5 bytes for each beyond its UTF-8, where a String takes 50. It
 * can only be added to. Once that has ended, any thread may read it.
 *
 * <p>A page holds 64 texts. Each is its length plus one, as a varint, and then its bytes. A zero
 * stands for null.
 */
public final class PackedTexts extends AbstractList<@Nullable String> implements RandomAccess {
  private static final int PAGE_TEXTS = 64;
  private static final int MAX_VARINT_BYTES = 5;

  private final List<byte[]> pages = new ArrayList<>();
  private byte[] lastPage = new byte[0];
  private int lastPageBytes;
  private int size;

  @Override
  public boolean add(@Nullable String text) {
    byte[] bytes = Objects.requireNonNullElse(text, "").getBytes(UTF_8);
    int needed = Math.addExact(lastPageBytes, MAX_VARINT_BYTES + bytes.length);
    if (needed > lastPage.length) {
      lastPage = Arrays.copyOf(lastPage, Math.max(needed, 2 * lastPage.length));
    }
    int length = text == null ? 0 : bytes.length + 1;
    for (; length > 0x7f; length >>>= 7) {
      lastPage[lastPageBytes++] = (byte) (length | 0x80);
    }
    lastPage[lastPageBytes++] = (byte) length;
    System.arraycopy(bytes, 0, lastPage, lastPageBytes, bytes.length);
    lastPageBytes += bytes.length;
    if (++size % PAGE_TEXTS == 0) {
      pages.add(Arrays.copyOf(lastPage, lastPageBytes));
      lastPageBytes = 0;
    }
    return true;
  }

  @Override
  public @Nullable String get(int index) {
    int number = Objects.checkIndex(index, size) / PAGE_TEXTS;
    byte[] page = number < pages.size() ? pages.get(number) : lastPage;
    int start = 0;
    int length = 0;
    for (int left = index % PAGE_TEXTS; left >= 0; left--) {
      start += Math.max(0, length - 1);
      length = 0;
      for (int shift = 0; shift == 0 || page[start - 1] < 0; shift += 7) {
        length |= (page[start++] & 0x7f) << shift;
      }
    }
    return length == 0 ? null : new String(page, start, length - 1, UTF_8);
  }

  @Override
  public int size() {
    return size;
  }
}
