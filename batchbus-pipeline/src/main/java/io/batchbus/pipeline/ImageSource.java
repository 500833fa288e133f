package io.batchbus.pipeline;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.ElementType;
import io.batchbus.pipeline.decode.ImageDecoder;
import io.batchbus.pipeline.decode.Region;
import io.batchbus.pipeline.folder.ImageFolder;
import io.batchbus.pipeline.resample.Resampler;
import io.batchbus.pipeline.transform.Recipe;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.SampleRandom;
import java.lang.foreign.MemorySegment;
import java.util.List;

/**
 * An image folder seen through a recipe: rows of {@code image}, {@code label} and {@code index}.
 */
public final class ImageSource implements IndexedSource {
  private final ImageFolder folder;
  private final Recipe recipe;
  private final ElementType type;
  private final boolean appliesOrientation;

  public ImageSource(
      ImageFolder folder, Recipe recipe, ElementType type, boolean appliesOrientation) {
    this.folder = folder;
    this.recipe = recipe;
    this.type = type;
    this.appliesOrientation = appliesOrientation;
    ImageDecoder.loadLibraries();
  }

  @Override
  public long size() {
    return folder.images().size();
  }

  @Override
  public List<Field> fields() {
    return List.of(
        new Field("image", type, List.of(3, recipe.size(), recipe.size())),
        new Field("label", ElementType.INT64, List.of()),
        new Field("index", ElementType.INT64, List.of()));
  }

  @Override
  public boolean augments() {
    return recipe.augments();
  }

  @Override
  public String describe(long sample) {
    return folder.images().get((int) sample).path().toString();
  }

  @Override
  public RowWriter newWriter() {
    return new Writer();
  }

  private final class Writer implements RowWriter {
    private final ImageDecoder decoder = new ImageDecoder(appliesOrientation);
    private final Resampler resampler = new Resampler(recipe.size(), type, recipe.normalize());

    @Override
    public void write(long sample, SampleRandom random, List<MemorySegment> row)
        throws BadSampleException {
      ImageFolder.Image file = folder.images().get((int) sample);
      ImageDecoder.Image image = decoder.open(file.path());
      Region needed = resampler.prepare(recipe.geometry(image.width(), image.height(), random));
      resampler.write(image.decode(needed), row.get(0));
      row.get(1).set(JAVA_LONG, 0, file.label());
      row.get(2).set(JAVA_LONG, 0, sample);
    }

    @Override
    public void close() {
      decoder.close();
    }
  }
}
