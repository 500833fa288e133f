package io.batchbus.pipeline;

import static java.lang.foreign.ValueLayout.JAVA_LONG;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.pipeline.decode.ImageDecoder;
import io.batchbus.pipeline.decode.Region;
import io.batchbus.pipeline.folder.ImageFolder;
import io.batchbus.pipeline.resample.Resampler;
import io.batchbus.pipeline.transform.Geometry;
import io.batchbus.pipeline.transform.Recipe;
import io.batchbus.pipeline.transform.Size;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.IndexedSource;
import io.batchbus.source.SampleRandom;
import io.batchbus.text.Printable;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.function.Supplier;

/**
 * An image folder seen through a recipe: rows of {@code image}, {@code label} and {@code index}.
 */
public final class ImageSource implements IndexedSource {
  private final Supplier<ImageFolder> lister;
  private volatile ImageFolder folder;
  private final Recipe recipe;
  private final ElementType type;
  private final boolean appliesOrientation;
  private final Size imageSize;

  /** The lister finds what the folder holds at a later time. */
  public ImageSource(
      ImageFolder folder,
      Supplier<ImageFolder> lister,
      Recipe recipe,
      ElementType type,
      boolean appliesOrientation) {
    this.folder = folder;
    this.lister = lister;
    this.recipe = recipe;
    this.type = type;
    this.appliesOrientation = appliesOrientation;
    ImageDecoder.loadLibraries();
    imageSize = recipe.size().orElseGet(this::sizeOfFirstImage);
  }

  private Size sizeOfFirstImage() {
    String lastFault = "";
    try (ImageDecoder decoder = new ImageDecoder(appliesOrientation)) {
      for (ImageFolder.Image file : folder.images()) {
        try {
          ImageDecoder.Image image = decoder.open(file.path());
          Geometry output =
              recipe.geometry(image.width(), image.height(), new SampleRandom(0, 0, 0));
          if (Math.max(output.width(), output.height()) > Size.MAX_SIDE) {
            throw misfit(file, output, "the limit is %d on a side".formatted(Size.MAX_SIDE));
          }
          return new Size((int) output.width(), (int) output.height());
        } catch (BadSampleException e) {
          lastFault = Printable.of(file.path() + ": " + e.getMessage());
        }
      }
    }
    throw new BatchbusException("every sample is bad. The last was " + lastFault);
  }

  private static BatchbusException misfit(ImageFolder.Image file, Geometry output, String but) {
    return new BatchbusException(
        "the recipe makes %s %d x %d, and %s. Add a crop, or a Resize to a height and a width"
            .formatted(Printable.of(file.path()), output.width(), output.height(), but));
  }

  public Size imageSize() {
    return imageSize;
  }

  @Override
  public long size() {
    return folder.images().size();
  }

  @Override
  public List<Field> fields() {
    return List.of(
        new Field("image", type, List.of(3, imageSize.height(), imageSize.width())),
        new Field("label", ElementType.INT64, List.of()),
        new Field("index", ElementType.INT64, List.of()));
  }

  @Override
  public String identity() {
    return folder.identity();
  }

  @Override
  public List<String> classes() {
    return folder.classes();
  }

  @Override
  public int label(long sample) {
    return folder.images().get((int) sample).label();
  }

  @Override
  public long rescan() {
    ImageFolder grown = folder.withNewOf(lister.get());
    folder = grown;
    return grown.images().size();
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
    private final Resampler resampler = new Resampler(imageSize, type, recipe.normalize());

    @Override
    public void write(long sample, SampleRandom random, List<MemorySegment> row)
        throws BadSampleException {
      ImageFolder.Image file = folder.images().get((int) sample);
      ImageDecoder.Image image = decoder.open(file.path());
      Geometry output = recipe.geometry(image.width(), image.height(), random);
      if (output.width() != imageSize.width() || output.height() != imageSize.height()) {
        throw misfit(file, output, "the first image " + imageSize);
      }
      Region needed = resampler.prepare(output);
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
