#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>
#include <string.h>

#include "base/secrets.h"
#include "base/text.h"

static void assert_masked(const char *line, const char *expected)
{
    g_autofree char *once = secrets_mask(line);
    assert_string_equal(once, expected);
    g_autofree char *twice = secrets_mask(once);
    assert_string_equal(twice, expected);
}

static void plain_secrets_are_masked(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"app --password=x -n 3", "app --password=*** -n 3"},
        {"app --token x in.dat", "app --token *** in.dat"},
        {"app -password -x1y --db-pass x --clientSecret x",
         "app -password *** --db-pass *** --clientSecret ***"},
        {"env API_KEY=x PGPASSWORD=x HF_TOKEN_2=x app", "env API_KEY=*** PGPASSWORD=*** HF_TOKEN_2=*** app"},
        {"env AWS_SECRET_ACCESS_KEY=a/b+c= MYSQL_PWD=x app",
         "env AWS_SECRET_ACCESS_KEY=*** MYSQL_PWD=*** app"},
        {"srun --export=ALL,API_KEY=x,y app", "srun --export=ALL,API_KEY=*** app"},
        {"java -Ddb.password=x -jar a.jar", "java -Ddb.password=*** -jar a.jar"},
        {"app '--password=two words' --token 'a;b c' x", "app '--password=***' --token '***' x"},
        {"app '--password=it'\\''s' '--token=$HOME'", "app '--password=***''' '--token=***'"},
        {"psql postgres://ann:p@ss:w@db:5432/x", "psql postgres://ann:***@db:5432/x"},
        {"app --to=redis://:x@a,ftp://b:y@c", "app --to=redis://:***@a,ftp://b:***@c"},
        {"curl 'https://h/a?access_token=x&page=2'", "curl 'https://h/a?access_token=***&page=2'"},
        {"curl -H 'Authorization: Bearer x' -H 'X-Api-Key: y'",
         "curl -H 'Authorization: ***' -H 'X-Api-Key: ***'"},
        {"wget --header='Authorization: Bearer x' u", "wget --header='Authorization: ***' u"},
        {"git -c http.extraHeader='Authorization: Bearer x' pull",
         "git -c http.extraHeader='Authorization: ***' pull"},
        {"curl -d '{\"user\":\"a\",\"password\": \"x y\"}'",
         "curl -d '{\"user\":\"a\",\"password\": \"***\"}'"},
        {"sh -c 'API_KEY=x app --token y; b --password=\"c d\" e'",
         "sh -c 'API_KEY=*** app --token ***; b --password=\"***\" e'"},
        {"bash -lc 'sh -c \"app --token \\\"x y\\\" z\"'", "bash -lc 'sh -c \"app --token \\\"***\\\" z\"'"},
        {"sh -c 'API_KEY=x\\x0aapp\\x09--token y\nb'", "sh -c 'API_KEY=***\\x0aapp\\x09--token ***\nb'"},
        {"ssh node 'app --token x -n 3'", "ssh node 'app --token *** -n 3'"},
        {"app --token 'cut sho", "app --token '***"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_masked(cases[i][0], cases[i][1]);
}

static void other_values_stay(void **state G_GNUC_UNUSED)
{
    static const char *const lines[] = {
        "",
        "llm --max-tokens 100 --tokenizer bpe --tokens=5 --eos-token '</s>' --time-per-token 3 MAX_TOKEN=9",
        "gen --key-size 2048 --key=2 --sort-key name --keyboard us MONKEY=1 --hotkey f",
        "app --password-file a --token-file=b SECRET_DIR=/c PWD=/d --secrets-backend vault",
        "ffmpeg -pass 1 --pass=inline --bypass x COMPASS=n",
        "psql --password -h db --password --dbname x --no-password mydb --ask-password in --token",
        "grep password token secret.txt --password= ''",
        "curl http://host:8080/a@b ssh://git@host:22/x 'http://h:80?to=a@b' https://[::1]:80/ a:b@c",
        "sh -c 'app --token $TOKEN --password=\"${PASSWORD}\" API_KEY=$(cat key) b --password; next one'",
        "sh -c 'echo \\\xff \"unclosed \\",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
        assert_masked(lines[i], lines[i]);
}

/* Whatever bytes a secret holds and however deeply it is quoted, none is left, and the other words stay. */
static void no_byte_of_a_secret_is_left(void **state G_GNUC_UNUSED)
{
    static const char alphabet[] = "QQQQ '\"\\$;&=:@/(\n\xff";
    static const char *const forms[] = {"--password=", "API_KEY=", ""};
    g_autoptr(GRand) random = g_rand_new_with_seed(18);
    for (int round = 0; round < 3000; round++) {
        g_autoptr(GString) secret = g_string_new(forms[round % 3]);
        for (int left = g_rand_int_range(random, 1, 12); left > 0; left--)
            g_string_append_c(secret, alphabet[g_rand_int_range(random, 0, sizeof alphabet - 1)]);
        g_autofree char *word = text_shell_word(secret->str);
        g_autofree char *line =
            g_strconcat("app ", forms[round % 3][0] ? "" : "--token ", word, " last", NULL);
        int depth = round / 3 % 3;
        for (int level = 0; level < depth; level++) {
            g_autofree char *script = text_shell_word(line);
            g_free(line);
            line = g_strconcat("sh -c ", script, NULL);
        }
        g_autofree char *masked = secrets_mask(line);
        for (int level = 0; level <= depth; level++) {
            g_auto(GStrv) words = NULL;
            int count = 0;
            assert_true(g_shell_parse_argv(masked, &count, &words, NULL));
            g_free(masked);
            masked = g_strdup(words[level < depth ? count - 1 : count - 2]);
            assert_true(level < depth || g_str_equal(words[count - 1], "last"));
        }
        g_autofree char *expected = g_strconcat(forms[round % 3], "***", NULL);
        assert_string_equal(masked, expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_secrets_are_masked),
        cmocka_unit_test(other_values_stay),
        cmocka_unit_test(no_byte_of_a_secret_is_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
