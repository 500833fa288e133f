package io.batchbus.pipeline.catalog;

import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.LocalFiles;
import io.batchbus.pipeline.storage.Room;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Fetched;
import java.nio.file.NoSuchFileException;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * Samples that are a file each, at a path or a URL.
 *
 * @param listed the version of each, if the listing told
 */
public record FileCatalog(
    Storage storage,
    List<String> names,
    Optional<List<String>> listed,
    Optional<Labels> labels,
    List<Attribute> attributes,
    boolean isRemote,
    String identity,
    Spellings spellings)
    implements Catalog.Loose {

  public static FileCatalog of(
      Storage storage,
      List<String> names,
      Optional<List<String>> listed,
      Optional<Labels> labels,
      List<Attribute> attributes) {
    String identity =
        Catalog.identityOf(
            names.size(),
            sample -> {
              String name = Blob.shown(names.get(sample));
              return name.substring(name.lastIndexOf('/') + 1);
            });
    return new FileCatalog(
        storage,
        names,
        listed,
        labels,
        attributes,
        names.stream().anyMatch(Storage::isRemote),
        identity,
        new Spellings());
  }

  @Override
  public int size() {
    return names.size();
  }

  @Override
  public String describe(int sample) {
    return Blob.shown(names.get(sample));
  }

  @Override
  public String key(int sample) {
    return names.get(sample);
  }

  @Override
  public Optional<String> version(int sample) throws BadSampleException {
    return Storage.isRemote(key(sample))
        ? listed.map(versions -> versions.get(sample))
        : Optional.of(LocalFiles.versionOf(spellings.find(key(sample))));
  }

  @Override
  public String askForVersion(int sample) throws BadSampleException {
    try {
      return storage.stat(key(sample)).version();
    } catch (NoSuchFileException e) {
      throw Storage.missing(e);
    }
  }

  @Override
  public Fetched read(int sample, Room room) throws BadSampleException {
    String name = key(sample);
    return Storage.isRemote(name)
        ? storage.read(name, FILE, room)
        : new Fetched(Map.of(FILE, LocalFiles.read(spellings.find(name), room)), "");
  }
}
