package io.batchbus.serve;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.reader.BatchReader;
import io.batchbus.reader.SharedBatch;
import java.awt.image.BufferedImage;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import javax.imageio.ImageIO;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class RecipeTest {
  private static final int VALUES = 3 * 6 * 8;

  @TempDir private Path folder;

  /** Image n is of class n, and has the level 60 (n + 1) all over. */
  @BeforeEach
  void drawImages() throws IOException {
    for (int number = 0; number < 3; number++) {
      BufferedImage image = new BufferedImage(8, 6, BufferedImage.TYPE_INT_RGB);
      int[] pixels = new int[8 * 6];
      Arrays.fill(pixels, 0x3c3c3c * (number + 1));
      image.setRGB(0, 0, 8, 6, pixels, 0, 8);
      ImageIO.write(
          image,
          "png",
          Files.createDirectory(folder.resolve("class" + number)).resolve("a.png").toFile());
    }
  }

  private BatchServer serve(Recipe recipe) {
    return BatchServer.of(folder.toString(), "recipe")
        .recipe(recipe)
        .seed(1)
        .shuffle(false)
        .start();
  }

  private static BatchReader.Builder reader() {
    return BatchReader.from("recipe").batchSize(3);
  }

  private float[] firstBatch(Recipe recipe) {
    try (BatchServer server = serve(recipe);
        BatchReader reader = reader().open();
        SharedBatch batch = reader.iterator().next()) {
      return batch.tensor("image").toFloatArray();
    }
  }

  @Test
  void theBuilderAndAFileSayTheSame() throws IOException {
    Recipe read =
        Recipe.read(
            Files.writeString(
                folder.resolve("r.toml"),
                """
                [image]
                views = 2
                steps = [
                  { step = "RandomCrop", size = [4, 5], padding = 2 },
                  "RandomVerticalFlip",
                  { step = "RandomApply", steps = [{ step = "ColorJitter", brightness = 0.4 }] },
                ]
                """));
    Recipe built =
        Recipe.builder()
            .field(
                "image",
                Step.of("RandomCrop").with("size", 4, 5).with("padding", 2),
                Step.of("RandomVerticalFlip"),
                Step.of("RandomApply")
                    .with("steps", List.of(Step.of("ColorJitter").with("brightness", 0.4f))))
            .views(2)
            .build();
    assertEquals(read.toString(), built.toString());
    assertEquals(3 * 2 * 3 * 4 * 5, firstBatch(built).length);
    assertArrayEquals(firstBatch(read), firstBatch(built));
  }

  @Test
  void aStepOfYourOwnRunsBetweenOthersAndASeedRepeatsIt() {
    Transform mark =
        (values, shape, random) -> {
          assertArrayEquals(new int[] {3, 6, 8}, shape);
          values[0] = values[1] / 2;
          values[1] = random.nextFloat();
        };
    Recipe recipe =
        Recipe.builder()
            .field("image", Step.of(mark), Step.of("RandomInvert").with("p", 1))
            .dtype(ElementType.UINT8)
            .build();
    float[] levels = firstBatch(recipe);
    assertEquals(List.of(225f, 195f, 195f), List.of(levels[0], levels[2], levels[VALUES]));
    assertNotEquals(levels[1], levels[VALUES + 1]);
    assertArrayEquals(levels, firstBatch(recipe));
  }

  @Test
  void whatYourOwnStepThrowsReachesTheReader() {
    Transform broken =
        (_, _, _) -> {
          throw new IllegalStateException("no ink");
        };
    Recipe recipe = Recipe.builder().field("image", Step.of(broken)).build();
    String message = assertThrows(BatchbusException.class, () -> firstBatch(recipe)).getMessage();
    assertTrue(
        message.contains("RecipeTest's lambda threw java.lang.IllegalStateException: no ink"),
        message);
  }

  @ParameterizedTest
  @CsvSource({"2, 0, false", "0, 1, false", "0, 1, true"})
  void mixedLabelsTellHowMuchOfEachImageARowHas(double mixup, double cutmix, boolean isLast) {
    List<Float> shares = new ArrayList<>();
    try (BatchServer server = serve(Recipe.builder().field("image").channelsLast(isLast).build());
        BatchReader reader = reader().mixup(mixup).cutmix(cutmix).open()) {
      while (shares.size() < 300) {
        try (SharedBatch batch = reader.iterator().next()) {
          float[] labels = batch.tensor("label").toFloatArray();
          float[] pixels = batch.tensor("image").toFloatArray();
          float own = labels[0];
          assertArrayEquals(
              new float[] {own, 0, 1 - own, 1 - own, own, 0, 0, 1 - own, own}, labels);
          double mean =
              IntStream.range(0, VALUES).mapToDouble(i -> pixels[i]).average().orElseThrow();
          assertEquals(60 * own + 180 * (1 - own), 255 * mean, 1e-3);
          assertEquals(pixels[20 * (isLast ? 3 : 1)], pixels[isLast ? 62 : 20 + 48]);
          shares.add(own);
        }
      }
    }
    double spread =
        shares.stream().mapToDouble(own -> (own - 0.5) * (own - 0.5)).average().orElseThrow();
    // That of Beta(2, 2), and what torchvision's CutMix gives at this size.
    assertEquals(mixup > 0 ? 0.05 : 0.104, spread, 0.015);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
          [image];steps = [;'random_horizontal_flip',] | 3 | Did you mean "RandomHorizontalFlip"?
          [image];steps = [;{ step = 'Resize', sise = 3 }] | 3 | no option "sise". Did you mean "size"?
          [image];;step = [] | 3 | Did you mean "steps"?
          [image];veiws = 2;steps = [] | 2 | Did you mean "views"?
          ;[imgae];steps = [] | 2 | Did you mean "image"?
          [[image.steps]];step = 'Resize';size = '3' | 3 | size = "3", which must be a whole number
          [[image.steps]];step = 'Resize';size = 3;interpolation = 'cubic' | 4 | Did you mean "bicubic"?
          image = [;'Resize'] | 2 | Resize needs size
          image = [;{ size = 3 }] | 2 | is no step
          image = [{ step = 'RandomErasing', scale = [0.5, 0.1] }] | 1 | the lower first
          image = [{ step = 'RandomInvert', p = nan }] | 1 | a number from 0 to 1
          image = ['RandomErasing',;'RandAugment'] | 2 | RandAugment comes after RandomErasing
          image = [{ step = 'RandomApply', steps = ['Grayscale'] }] | 1 | cannot be left to chance
          image = [{ step = 'RandomErasing', count = 1.5 }] | 1 | a whole number
          image = [{ step = 'RandomErasing', value = 'rand' }] | 1 | "random_color"
          image = [{ step = 'Pad', padding = [1, 2, 3] }] | 1 | a list of 4 whole numbers
          image = [{ step = 'AutoAugment', policy = 'cifar' }] | 1 | Did you mean "cifar10"?
          image = [{ step = 'TimmRandAugment', ops = ['Rotat'] }] | 1 | Did you mean "Rotate"?
          image = [{ step = 'TimmRandAugment', ops = [] }] | 1 | one or more names
          image = [{ step = 'TimmRandAugment', ops = 'Invert', increasing = true }] | 1 | Drop one
          image = [{ step = 'TimmRandAugment', ops = 'Invert', weights = 1 }] | 1 | at least num_ops
          image = [{ step = 'TimmRandAugment', magnitude_std = 'inf' }] | 1 | a number or "uniform"
          image = ['Mono'] | 1 | Mono is a step for audio
          image = ['MixUp'] | 1 | Give it the option mixup
          image = [{ step = 'Onnx', model = 'm' }, 'Grayscale'] | 1 | must be its field's last step
          image = ['Grayscale', { step = 'Onnx', model = 'm' }] | 1 | finds no model at
          audio = { steps = ['Mono'], views = 2 } | 1 | needs RandomCrop, CenterCrop or StartCrop
          audio = ['Mono',;'Mono'] | 2 | the field's second Mono
          audio = [{ step = 'StartCrop', samples = 9 }, { step = 'Resample', rate = 8000 }] | 1 | Put Resample before
          image = [];video = ['CenterClip'] | 2 | Serve them as two streams
          video = ['Grayscale'] | 1 | needs RandomClip or CenterClip
          label = [] | 1 | cannot name a field
          steps = [] | 1 | stands outside any field
          ;version = 2;image = [] | 2 | upgrade Batchbus
          [image];steps = [RandAugment] | 2 | not valid TOML
          ; | 1 | needs 1 to 32 fields
          """)
  void aMistakeIsReportedWithItsLine(String lines, int line, String expected) throws IOException {
    Path file = Files.writeString(folder.resolve("r.toml"), lines.replace(';', '\n'));
    String message = assertThrows(BatchbusException.class, () -> Recipe.read(file)).getMessage();
    assertTrue(
        message.startsWith(file + ", line " + line + ": ") && message.contains(expected), message);
  }
}
