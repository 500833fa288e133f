package io.batchbus.pipeline.recipe;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.recipe.step.RecipeValue;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.charset.Charset;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.commons.io.ByteOrderMark;
import org.apache.commons.io.input.BOMInputStream;
import org.jspecify.annotations.Nullable;
import org.tomlj.Toml;
import org.tomlj.TomlArray;
import org.tomlj.TomlParseError;
import org.tomlj.TomlParseResult;
import org.tomlj.TomlPosition;
import org.tomlj.TomlTable;

/** Reads a recipe's TOML. */
public final class RecipeFile {
  private static final int MAX_BYTES = 64 << 10;
  private static final int MAX_DEPTH = 24;

  private RecipeFile() {}

  public static RecipeValue read(Path file) {
    String name = Printable.of(file);
    try (BOMInputStream input =
        BOMInputStream.builder()
            .setInputStream(Files.newInputStream(file))
            .setByteOrderMarks(ByteOrderMark.UTF_8, ByteOrderMark.UTF_16LE, ByteOrderMark.UTF_16BE)
            .get()) {
      Charset charset = input.hasBOM() ? Charset.forName(input.getBOMCharsetName()) : UTF_8;
      byte[] bytes = input.readNBytes(MAX_BYTES + 1);
      if (bytes.length > MAX_BYTES) {
        throw new BatchbusException(
            "%s is over %s, and so no recipe. Name a TOML file"
                .formatted(name, Units.bytes(MAX_BYTES)));
      }
      String text = charset.newDecoder().decode(ByteBuffer.wrap(bytes)).toString();
      TomlParseResult toml = Toml.parse(text);
      if (toml.hasErrors()) {
        TomlParseError error = toml.errors().getFirst();
        throw new RecipeValue("", placeOf(file, error.position().line()))
            .mistake("this is not valid TOML: " + error.getMessage());
      }
      return convert(toml, 1, file, 0);
    } catch (CharacterCodingException e) {
      throw new BatchbusException(name + " is not UTF-8 text. Save the recipe as that", e);
    } catch (IOException e) {
      throw new BatchbusException(
          "cannot read the recipe %s (%s). Check the path".formatted(name, Printable.of(e)), e);
    }
  }

  private static RecipeValue convert(Object toml, int line, Path file, int depth) {
    String place = placeOf(file, line);
    if (depth > MAX_DEPTH) {
      throw new RecipeValue("", place).mistake("this is nested over %d deep".formatted(MAX_DEPTH));
    }
    if (toml instanceof TomlTable table) {
      Map<String, RecipeValue> entries = new LinkedHashMap<>();
      for (Map.Entry<String, Object> entry : table.toMap().entrySet()) {
        int at = lineOf(table.inputPositionOf(List.of(entry.getKey())), line);
        entries.put(entry.getKey(), convert(entry.getValue(), at, file, depth + 1));
      }
      return new RecipeValue(entries, place);
    }
    if (toml instanceof TomlArray array) {
      List<RecipeValue> items = new ArrayList<>();
      for (int i = 0; i < array.size(); i++) {
        items.add(convert(array.get(i), lineOf(array.inputPositionOf(i), line), file, depth + 1));
      }
      return new RecipeValue(items, place);
    }
    return new RecipeValue(toml, place);
  }

  private static int lineOf(@Nullable TomlPosition position, int outer) {
    return position == null ? outer : position.line();
  }

  private static String placeOf(Path file, int line) {
    return "%s, line %d".formatted(file, line);
  }
}
