/* Encodes the input with tokenisers of each kind. Two bytes of options come first. Exactly the texts that are
 * valid UTF-8 must succeed. */
#include "base/utf8.h"
#include "tests/fuzz/check_encoding.h"

#include <string.h>

/* With ' for ", to spare the backslashes. */
static const char *const files[] = {
    "{'normalizer':{'type':'BertNormalizer'},'pre_tokenizer':{'type':'BertPreTokenizer'},"
    "'added_tokens':[{'content':'[M]','lstrip':true,'special':true},{'content':'Ab','single_word':true}],"
    "'post_processor':{'type':'BertProcessing','cls':['c',1],'sep':['s',2]},"
    "'model':{'type':'WordPiece','unk_token':'?','continuing_subword_prefix':'##',"
    "'vocab':{'?':0,'a':1,'##a':2,'##ab':3}}}",

    "{'normalizer':{'type':'Sequence','normalizers':[{'type':'NFKC'},{'type':'Nmt'},{'type':'Strip'},"
    "{'type':'Replace','pattern':{'Regex':' {2,}'},'content':' '}]},"
    "'pre_tokenizer':{'type':'Metaspace','replacement':'_'},"
    "'model':{'type':'Unigram','unk_id':0,'byte_fallback':true,"
    "'vocab':[['?',0],['_',-1],['a',-2],['_ab',-2.5],['<0xC3>',0],['<0xA9>',0]]}}",

    "{'normalizer':{'type':'NFC'},'pre_tokenizer':{'type':'ByteLevel'},"
    "'added_tokens':[{'content':'<m>','lstrip':true,'rstrip':true},{'content':'  '}],"
    "'post_processor':{'type':'RobertaProcessing','cls':['c',1],'sep':['s',2]},"
    "'model':{'vocab':{'a':0,'b':1,'aa':2,'aab':3,'\u0120':4,'\u0120a':5},'merges':['a a','aa b','\u0120 "
    "a']}}",

    "{'pre_tokenizer':{'type':'Split','pattern':{'Regex':'\\\\p{L}+|\\\\d*'},'behavior':'MergedWithNext'},"
    "'model':{'unk_token':'?','fuse_unk':true,'byte_fallback':true,'end_of_word_suffix':'b',"
    "'vocab':{'?':0,'a':1,'ab':2,'aab':3,'<0x62>':4,'<0xC3>':5,'<0xA9>':6},'merges':['a ab']}}",
};

static struct tokenizer *tokenizers[ARRAY_COUNT(files)];

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    for (size_t i = 0; i < ARRAY_COUNT(files); i++) {
        SCOPED(free) char *json = strdup(files[i]);

        for (char *quote = json; (quote = strchr(quote, '\''));)
            *quote = '"';
        if (tokenizer_new(json, strlen(json), false, &tokenizers[i]))
            abort();
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    if (bytes < 2)
        return 0;

    const char *text = (const char *)data + 2;
    size_t second_bytes = data[0] & 1 ? (bytes - 2) / 2 : 0;
    size_t first_bytes = bytes - 2 - second_bytes;
    struct tokenizer_input input = {
        .texts = { { text, first_bytes }, { text + first_bytes, second_bytes } },
        .is_pair = data[0] & 1,
        .omit_special_tokens = data[0] & 2,
        .truncate_left = data[0] & 4,
        .max_tokens = data[0] & 8 ? 4 + data[1] : 0,
    };
    bool is_valid = utf8_is_valid(text, first_bytes) && utf8_is_valid(text + first_bytes, second_bytes);

    for (size_t i = 0; i < ARRAY_COUNT(files); i++) {
        if (check_encoding(tokenizers[i], &input) != is_valid)
            abort();
    }
    return 0;
}
