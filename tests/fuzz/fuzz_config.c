/* Reads a file, in any encoding, as the daemon's config, and its lines as flags. It opens no file that they
 * name. */
#include "base/text_file.h"
#include "daemon/config/file.h"
#include "daemon/config/flags.h"

#include <string.h>

static status *read_as_file(const struct text *text)
{
    SCOPED(config_free) struct config *config = NULL;
    struct config_sections sections = { 0 };

    TRY(config_new(&config));
    config->file = "folder/config.json";
    TRY(config_read_settings(text, config, &sections));
    return config_read_sections(&sections, config);
}

static status *read_as_flags(char *lines)
{
    SCOPED(config_free) struct config *config = NULL;
    char *argv[32] = { "inferd" };
    int argc = 1;

    while (lines && argc < (int)ARRAY_COUNT(argv))
        argv[argc++] = strsep(&lines, "\n");
    TRY(config_new(&config));
    return config_apply_flags(argc, argv, config);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    SCOPED_FINI(text_fini) struct text text = { 0 };

    if (status_consume(text_file_decode(data, bytes, &text))) {
        status_free(read_as_file(&text));
        status_free(read_as_flags(text.data));
    }
    return 0;
}
