package io.batchbus.serve;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.reader.BatchReader;
import io.batchbus.reader.SharedBatch;
import java.awt.image.BufferedImage;
import java.io.IOException;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import javax.imageio.ImageIO;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class ManifestsTest {
  private static final String CLEAN =
      """
      path,label,age,weight,note
      pets/a.png,dog,3,0.5,"big, loud"
      pets/be.png,cat,12,,"says ""mew\"\"\"
      """;

  /** The red of the image, and then the other fields. */
  private static final List<String> ROWS =
      List.of("10 1 3 0.5 big, loud", "20 0 12 NaN says \"mew\"");

  @TempDir Path folder;

  @BeforeEach
  void drawImages() throws IOException {
    Files.createDirectory(folder.resolve("pets"));
    for (String name : List.of("a", "be")) {
      BufferedImage image = new BufferedImage(1, 1, BufferedImage.TYPE_INT_RGB);
      image.setRGB(0, 0, 10 * name.length() << 16);
      ImageIO.write(image, "png", folder.resolve("pets/" + name + ".png").toFile());
    }
  }

  private List<String> read(String text, Charset charset) throws IOException {
    Path file = Files.write(folder.resolve("table"), text.getBytes(charset));
    List<String> rows = new ArrayList<>();
    try (BatchServer server =
            BatchServer.of(file.toString(), "table")
                .recipe("cifar-eval")
                .dtype(ElementType.UINT8)
                .start();
        BatchReader reader = BatchReader.from("table").open()) {
      assertEquals(List.of("cat", "dog"), server.classes());
      for (SharedBatch batch : reader) {
        try (batch) {
          Stream<Object> wholes =
              Stream.of("image", "label", "age").map(name -> batch.tensor(name).toLongArray()[0]);
          Stream<Object> others =
              Stream.of(
                  batch.tensor("weight").toFloatArray()[0],
                  ((List<?>) batch.get("note")).getFirst());
          rows.add(
              Stream.concat(wholes, others).map(String::valueOf).collect(Collectors.joining(" ")));
        }
      }
    }
    return rows;
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        CLEAN,
        "\ufeff" + CLEAN + "\n,,,,\n",
        "Pets of 2020\n\n" + CLEAN,
        "Image\r\n,,,\r\n File Name ;Class;AGE;Weight;Note;\r\npets\\a.png; dog ;3;0,5;big, loud;\r\n;;;\r\nPETS\\Be.PNG;cat;12;N/A;says \"mew\";\r\n",
        "sep=|\n|picture|category|age|weight|note\n0|./pets/a.png|dog|3|5E-1|big, loud\n1|./pets/be.png|cat|12||says \"mew\"",
        "label\tpath\tage\tweight\tnote\rdog\tC:\\Users\\me\\pets\\a.png\t3\t.5\tbig, loud\rlabel\tpath\tage\tweight\tnote\rcat\tc:\\users\\me\\pets\\be.png\t12\t\tsays \"mew\"",
        """
    {"Path": "pets/a.png", "label": "dog", "age": 3, "weight": 0.5, "note": "big, loud"}

    {"note": "says \\"mew\\"", "path": "pets/be.png", "label": "cat", "age": 12, "weight": null}
    """
      })
  void everyUsualFormGivesTheSameRows(String text) throws IOException {
    assertEquals(ROWS, read(text, UTF_8));
  }

  @Test
  void excelsUnicodeTextIsRead() throws IOException {
    assertEquals(ROWS, read("\ufeff" + CLEAN, StandardCharsets.UTF_16LE));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '#',
      quoteCharacter = '`',
      value = {
        "path,label,age,weight,note# # has no header",
        "pets/a.png,dog# pets/a.png,# line 2, has no label",
        "dog# Cat# has the label \"Cat\", and others have \"cat\"",
        "\"big, loud\"# big, loud# line 2, has 6 cells, and the header 5",
        ",12,# ,\"1,200\",# \"1,200\" in the column \"age\", which can be read in two ways",
        "dog# cat.# has the label \"cat\", and others have \"cat.\"",
        "loud\"# loud# line 2, has a quote that is not closed",
        "age# note# has the column \"note\" twice",
        "pets/# animals/# does not exist, nor do the others",
        "pets/a# D:/other/a# has the Windows path D:/other/a.png",
        "mew\"\"\"# mew# a quote that is not closed",
        "big# très# Save it as CSV UTF-8"
      })
  void whatCannotBeReadSafelyIsRefusedByItsCause(String old, String replacement, String words) {
    String text = CLEAN.replace(old, Objects.requireNonNullElse(replacement, ""));
    String message =
        assertThrows(BatchbusException.class, () -> read(text, StandardCharsets.ISO_8859_1))
            .getMessage();
    assertTrue(message.contains(words), message);
  }
}
