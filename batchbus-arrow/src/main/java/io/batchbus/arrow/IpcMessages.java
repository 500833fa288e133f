package io.batchbus.arrow;

import static java.nio.charset.StandardCharsets.US_ASCII;

import io.batchbus.BatchbusException;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.arrow.flatbuf.DictionaryBatch;
import org.apache.arrow.flatbuf.Footer;
import org.apache.arrow.flatbuf.Message;
import org.apache.arrow.flatbuf.MessageHeader;
import org.apache.arrow.flatbuf.RecordBatch;
import org.apache.arrow.flatbuf.Schema;

/**
 * Finds a file's schema and batches, and reads none of their bodies.
 *
 * <pre>
 * message: i32 -1 (absent in old files), i32 size, metadata of that size, body
 * stream:  the schema's message, other messages, a message of size 0
 * file:    "ARROW1", a stream, a footer that lists the messages, i32 its size, "ARROW1"
 * </pre>
 */
final class IpcMessages {
  private static final String FILE_MAGIC = "ARROW1";
  private static final String OLD_FEATHER_MAGIC = "FEA1";
  private static final int CONTINUATION = -1;
  private static final int MAX_METADATA_BYTES = 64 << 20;
  private static final int MAX_BATCHES = 1_000_000;

  /**
   * The values of some rows, or of a dictionary.
   *
   * @param body where its buffers start in the file
   * @param dictionaries the newest batch of each, by its id
   */
  record Batch(RecordBatch header, long body, long bodyBytes, Map<Long, Dictionary> dictionaries) {}

  /** A batch of a dictionary, and the one that it extends. */
  record Dictionary(Batch batch, Optional<Dictionary> earlier) {}

  private record Located(Message metadata, long body) {}

  final Schema schema;
  final List<Batch> batches = new ArrayList<>();

  private final IpcInput input;
  private Map<Long, Dictionary> dictionaries = Map.of();
  private int count;
  private boolean hasEnd = true;

  IpcMessages(IpcInput input) throws IOException {
    this.input = input;
    if (hasAt(0, OLD_FEATHER_MAGIC)) {
      throw new BatchbusException(
          input.file + " is Feather version 1, which is not Arrow. Write it again as version 2");
    }
    schema = hasAt(0, FILE_MAGIC) ? readFile() : readStream();
  }

  /** Returns whether the writer marked the end. A stream may also just stop after a message. */
  boolean hasEnd() {
    return hasEnd;
  }

  private boolean hasAt(long position, String magic) throws IOException {
    return input.read(position, magic.length()).equals(US_ASCII.encode(magic));
  }

  private Schema readFile() throws IOException {
    long end = input.file.size() - FILE_MAGIC.length() - Integer.BYTES;
    if (end < 0 || !hasAt(end + Integer.BYTES, FILE_MAGIC)) {
      throw new EOFException("it is cut off");
    }
    int size = input.read(end, Integer.BYTES).getInt();
    Footer footer = Footer.getRootAsFooter(metadataAt(end - size, size));
    for (int n = 0; n < footer.dictionariesLength(); n++) {
      add(messageAt(footer.dictionaries(n).offset()).orElseThrow(IpcMessages::misplaced));
    }
    for (int n = 0; n < footer.recordBatchesLength(); n++) {
      add(messageAt(footer.recordBatches(n).offset()).orElseThrow(IpcMessages::misplaced));
    }
    return footer.schema();
  }

  private Schema readStream() throws IOException {
    Located first =
        messageAt(0)
            .filter(message -> message.metadata().headerType() == MessageHeader.Schema)
            .orElseThrow(() -> new IOException("it does not start with a schema"));
    for (long at = first.body(); at < input.file.size(); ) {
      Optional<Located> next = messageAt(at);
      if (next.isEmpty()) {
        if (input.file.size() - at > 2 * Integer.BYTES) {
          throw new IOException("more follows the mark of its end");
        }
        return (Schema) first.metadata().header(new Schema());
      }
      add(next.get());
      at = next.get().body() + next.get().metadata().bodyLength();
    }
    hasEnd = false;
    return (Schema) first.metadata().header(new Schema());
  }

  private Optional<Located> messageAt(long position) throws IOException {
    boolean isContinued = input.read(position, Integer.BYTES).getInt() == CONTINUATION;
    long start = position + (isContinued ? 2L : 1L) * Integer.BYTES;
    int size = input.read(start - Integer.BYTES, Integer.BYTES).getInt();
    if (size == 0) {
      return Optional.empty();
    }
    Message message = Message.getRootAsMessage(metadataAt(start, size));
    input.requireInside(start + size, message.bodyLength());
    return Optional.of(new Located(message, start + size));
  }

  private ByteBuffer metadataAt(long position, int size) throws IOException {
    if (size < 0 || size > MAX_METADATA_BYTES) {
      throw misplaced();
    }
    return input.read(position, size);
  }

  private void add(Located located) throws IOException {
    if (++count > MAX_BATCHES) {
      throw new BatchbusException(
          input.file + " has over 1,000,000 record batches. Write larger ones");
    }
    Message message = located.metadata();
    switch (message.headerType()) {
      case MessageHeader.RecordBatch ->
          batches.add(batchOf((RecordBatch) message.header(new RecordBatch()), located));
      case MessageHeader.DictionaryBatch -> {
        DictionaryBatch header = (DictionaryBatch) message.header(new DictionaryBatch());
        Optional<Dictionary> earlier =
            Optional.ofNullable(header.isDelta() ? dictionaries.get(header.id()) : null);
        Dictionary dictionary = new Dictionary(batchOf(header.data(), located), earlier);
        dictionaries = new HashMap<>(dictionaries);
        dictionaries.put(header.id(), dictionary);
      }
      default -> throw misplaced();
    }
  }

  private Batch batchOf(RecordBatch header, Located located) throws IOException {
    if (header.length() < 0) {
      throw misplaced();
    }
    return new Batch(header, located.body(), located.metadata().bodyLength(), dictionaries);
  }

  private static IOException misplaced() {
    return new IOException("it has other bytes where a message should be");
  }
}
