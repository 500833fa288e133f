package io.batchbus.pipeline.source.arrow;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.table.Features;
import io.batchbus.pipeline.source.table.JsonTexts;
import io.batchbus.pipeline.source.table.TableFormat;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.NoSuchFileException;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.regex.Pattern;

/**
 * What the files beside some Arrow files say of them. {@code save_to_disk} lists the shards in
 * {@code state.json}, and leaves those of an earlier save in place. The features in {@code
 * dataset_info.json} override a shard's own.
 */
final class SavedDataset {
  private static final Pattern SHARD = Pattern.compile("(data-\\d+-of-\\d+|dataset)\\.arrow");
  private static final TableFormat JSON = new TableFormat("JSON");
  private static final int MAX_JSON_BYTES = 64 << 20;

  final List<Blob> shards;
  final Features features;

  private final String folder;
  private final ListingContext context;
  private final Map<String, Optional<Blob>> consulted = new HashMap<>();

  /** Takes files that are all in that folder. */
  SavedDataset(String folder, List<Blob> files, ListingContext context) {
    this.folder = folder;
    this.context = context;
    Map<String, Blob> byName = new LinkedHashMap<>();
    files.forEach(file -> byName.put(FileNames.nameOf(file.name()), file));
    // A signed URL opens only its own file.
    boolean looks =
        !Storage.isRemote(folder)
            || (files.stream().allMatch(file -> Blob.shown(file.name()).equals(file.name()))
                && byName.keySet().stream().anyMatch(SHARD.asMatchPredicate()));
    JsonTexts state = looks ? read("state.json") : JsonTexts.NONE;
    List<String> listed = state.at("_data_files", "filename");
    if (listed.stream().noneMatch(byName::containsKey)) {
      if (!listed.isEmpty()) {
        requireWhole(listed, byName);
      }
      shards = files;
      features = Features.NONE;
      return;
    }
    if (!state.at("_indices_data_files", "filename").isEmpty()) {
      throw new BatchbusException(
          "%s is a selection of rows, as datasets 1 saved it. Call flatten_indices(), and save it again"
              .formatted(Printable.of(folder)));
    }
    requireWhole(listed, byName);
    shards = listed.stream().map(byName::get).filter(Objects::nonNull).toList();
    features = new Features(read("dataset_info.json").under("features"));
    if (shards.size() < files.size()) {
      String others = Units.count(files.size() - shards.size(), "Arrow file");
      context.report().leaveOut("%s that %sstate.json does not list".formatted(others, folder), "");
    }
  }

  /** If a shard that was not named exists, the user has chosen among them. */
  private void requireWhole(List<String> listed, Map<String, Blob> named) {
    Optional<String> other = listed.stream().filter(name -> !named.containsKey(name)).findFirst();
    if (other.isPresent() && find(other.get()).isEmpty()) {
      throw new BatchbusException(
          Printable.of(
              "%sstate.json lists %s, which does not exist. Copy it too, or move state.json away to serve the rest"
                  .formatted(folder, other.get())));
    }
  }

  private Optional<Blob> find(String name) {
    try {
      return Optional.of(context.storage().stat(folder + name));
    } catch (NoSuchFileException e) {
      return Optional.empty();
    }
  }

  private JsonTexts read(String name) {
    Optional<Blob> file = find(name);
    consulted.put(name, file);
    return file.map(blob -> JSON.read(blob, () -> parse(blob))).orElse(JsonTexts.NONE);
  }

  private JsonTexts parse(Blob file) throws IOException {
    try (InputStream input = context.storage().open(file, 0, -1)) {
      byte[] json = input.readNBytes(MAX_JSON_BYTES + 1);
      if (json.length > MAX_JSON_BYTES) {
        throw new IOException("it has over " + Units.bytes(MAX_JSON_BYTES));
      }
      return JsonTexts.parse(new String(json, UTF_8));
    }
  }

  boolean isCurrent() {
    return consulted.entrySet().stream().allMatch(was -> find(was.getKey()).equals(was.getValue()));
  }
}
