SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA counterfoil;
CREATE FUNCTION counterfoil.trigrams(text bytea, list integer) RETURNS integer[]
    LANGUAGE sql IMMUTABLE COST 10000 PARALLEL SAFE
    AS $$
                SELECT -list || ARRAY(
                    SELECT get_byte(text, generate_series) * 65536
                        + get_byte(text, generate_series + 1) * 256
                        + get_byte(text, generate_series + 2)
                    FROM generate_series(0, length(text) - 3))
                $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE counterfoil.action_rows (
    generation integer NOT NULL,
    time_us bigint NOT NULL,
    finished_us bigint,
    revision bigint,
    id bytea NOT NULL,
    capability bytea,
    status text,
    reason bytea,
    receipt bytea,
    idempotency_key bytea,
    cost text,
    bill bytea
);
CREATE TABLE counterfoil.bodies (
    tenant integer NOT NULL,
    key text NOT NULL,
    packed bytea
);
CREATE TABLE counterfoil.entries (
    seq bigint NOT NULL,
    at bigint,
    prev bigint,
    tenant integer NOT NULL,
    version integer,
    type bytea,
    subject bytea,
    actor bytea,
    data bytea,
    body bytea
);
CREATE TABLE counterfoil.fields (
    generation integer NOT NULL,
    name bytea NOT NULL,
    value bytea,
    resident integer
);
CREATE TABLE counterfoil.tenants (
    name text NOT NULL,
    number integer NOT NULL,
    generation integer NOT NULL,
    "position" bigint NOT NULL,
    position_us bigint NOT NULL,
    seals bigint NOT NULL,
    blocks bigint NOT NULL,
    format integer NOT NULL,
    people_key bytea,
    searchable bigint NOT NULL
);
CREATE VIEW counterfoil.actions AS
 SELECT t.name AS tenant,
    convert_from(
        CASE
            WHEN (POSITION(('\000'::bytea) IN (a.id)) > 0) THEN decode(replace(replace(encode(a.id, 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
            ELSE a.id
        END, 'UTF8'::name) AS action_id,
    convert_from(
        CASE
            WHEN (POSITION(('\000'::bytea) IN (a.capability)) > 0) THEN decode(replace(replace(encode(a.capability, 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
            ELSE a.capability
        END, 'UTF8'::name) AS capability,
    NULLIF((( SELECT (replace(replace(replace(convert_from(substr(b.packed, 18), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb AS replace
           FROM counterfoil.bodies b
          WHERE ((b.tenant = t.number) AND (b.key = ( SELECT NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 3), ''::text) AS "nullif"
                   FROM counterfoil.fields f
                  WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id))))) AND (substr(b.packed, 1, 1) = 'p'::bytea))) -> 'args'::text), 'null'::jsonb) AS args,
    ( SELECT NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 2), ''::text) AS "nullif"
           FROM counterfoil.fields f
          WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id)))) AS digest,
    ( SELECT NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 6), ''::text) AS "nullif"
           FROM counterfoil.fields f
          WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id)))) AS run,
    a.status,
    NULLIF(convert_from(
        CASE
            WHEN (POSITION(('\000'::bytea) IN (a.reason)) > 0) THEN decode(replace(replace(encode(a.reason, 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
            ELSE a.reason
        END, 'UTF8'::name), ''::text) AS reason,
    (( SELECT (replace(replace(replace(convert_from(substr(b.packed, 18), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb AS replace
           FROM counterfoil.bodies b
          WHERE ((b.tenant = t.number) AND (b.key =
                CASE
                    WHEN (a.status = ANY (ARRAY['refused'::text, 'awaiting_approval'::text])) THEN ( SELECT NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 3), ''::text) AS "nullif"
                       FROM counterfoil.fields f
                      WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id))))
                    ELSE ( SELECT NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 8), ''::text) AS "nullif"
                       FROM counterfoil.fields f
                      WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id))))
                END) AND (substr(b.packed, 1, 1) = 'p'::bytea))) ->> 'detail'::text) AS detail,
    ( SELECT (((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 17))::bigint AS int8
           FROM counterfoil.fields f
          WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id)))) AS attempts,
    false AS replayed,
        CASE
            WHEN (a.status = 'succeeded'::text) THEN jsonb_build_object('id', convert_from(
            CASE
                WHEN (POSITION(('\000'::bytea) IN (a.receipt)) > 0) THEN decode(replace(replace(encode(a.receipt, 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
                ELSE a.receipt
            END, 'UTF8'::name), 'origin', ( SELECT NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 29), ''::text) AS "nullif"
               FROM counterfoil.fields f
              WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id)))), 'output', NULLIF((( SELECT (replace(replace(replace(convert_from(substr(b.packed, 18), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb AS replace
               FROM counterfoil.bodies b
              WHERE ((b.tenant = t.number) AND (b.key = ( SELECT NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 8), ''::text) AS "nullif"
                       FROM counterfoil.fields f
                      WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id))))) AND (substr(b.packed, 1, 1) = 'p'::bytea))) -> 'output'::text), 'null'::jsonb))
            ELSE NULL::jsonb
        END AS receipt,
        CASE
            WHEN (a.status <> 'succeeded'::text) THEN NULLIF(convert_from(
            CASE
                WHEN (POSITION(('\000'::bytea) IN (a.receipt)) > 0) THEN decode(replace(replace(encode(a.receipt, 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
                ELSE a.receipt
            END, 'UTF8'::name), ''::text)
            ELSE NULL::text
        END AS pending_id,
    ( SELECT ((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 30))::bigint <> 0)
           FROM counterfoil.fields f
          WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id)))) AS contradicted,
    ( SELECT ((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 4)
           FROM counterfoil.fields f
          WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id)))) AS requested_by,
    ( SELECT NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 14), ''::text) AS "nullif"
           FROM counterfoil.fields f
          WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id)))) AS decided_by,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((a.time_us)::double precision * '00:00:00.000001'::interval)) AS created_at,
    ( SELECT
                CASE
                    WHEN ((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 16))::bigint > 0) THEN ('1970-01-01 00:00:00+00'::timestamp with time zone + (((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 16))::bigint)::double precision * '00:00:00.000001'::interval))
                    ELSE NULL::timestamp with time zone
                END AS "case"
           FROM counterfoil.fields f
          WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id)))) AS next_attempt_at,
    ( SELECT NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 32), ''::text) AS "nullif"
           FROM counterfoil.fields f
          WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id)))) AS watchdog,
    COALESCE(NULLIF((( SELECT (replace(replace(replace(convert_from(substr(b.packed, 18), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb AS replace
           FROM counterfoil.bodies b
          WHERE ((b.tenant = t.number) AND (b.key = ( SELECT NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 3), ''::text) AS "nullif"
                   FROM counterfoil.fields f
                  WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id))))) AND (substr(b.packed, 1, 1) = 'p'::bytea))) -> 'warnings'::text), 'null'::jsonb), '[]'::jsonb) AS warnings,
    COALESCE(NULLIF((( SELECT (replace(replace(replace(convert_from(substr(b.packed, 18), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb AS replace
           FROM counterfoil.bodies b
          WHERE ((b.tenant = t.number) AND (b.key = ( SELECT NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 3), ''::text) AS "nullif"
                   FROM counterfoil.fields f
                  WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id))))) AND (substr(b.packed, 1, 1) = 'p'::bytea))) -> 'rule_trace'::text), 'null'::jsonb), '[]'::jsonb) AS rule_trace,
    a.revision,
    ('cf-'::text || encode(a.idempotency_key, 'hex'::text)) AS idempotency_key,
    (COALESCE(( SELECT (replace(replace(replace(convert_from(substr(b.packed, 18), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb AS replace
           FROM counterfoil.bodies b
          WHERE ((b.tenant = t.number) AND (b.key = ( SELECT NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 3), ''::text) AS "nullif"
                   FROM counterfoil.fields f
                  WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id))))) AND (substr(b.packed, 1, 1) = 'p'::bytea))), ( WITH RECURSIVE chain(seq) AS (
                 SELECT a.revision
                UNION ALL
                 SELECT ( SELECT e.prev
                           FROM counterfoil.entries e
                          WHERE ((e.tenant = t.number) AND (e.seq = chain_1.seq) AND ((convert_from(substr(e.body, 1, 16), 'UTF8'::name) = ( SELECT NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 3), ''::text) AS "nullif"
                                   FROM counterfoil.fields f
                                  WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id))))) IS NOT TRUE))) AS prev
                   FROM chain chain_1
                  WHERE (chain_1.seq > 0)
                )
         SELECT ( SELECT jsonb_build_object('config', ((replace(replace(replace(convert_from(e.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'config'::text)) AS jsonb_build_object
                   FROM counterfoil.entries e
                  WHERE ((e.tenant = t.number) AND (e.seq = chain.seq))) AS jsonb_build_object
           FROM chain
          WHERE (chain.seq IS NOT NULL)
          ORDER BY chain.seq
         LIMIT 1)) ->> 'config'::text) AS config_digest,
    (replace(replace(replace(a.cost, '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb AS cost,
        CASE
            WHEN (a.finished_us > 0) THEN ('1970-01-01 00:00:00+00'::timestamp with time zone + ((a.finished_us)::double precision * '00:00:00.000001'::interval))
            ELSE NULL::timestamp with time zone
        END AS finished_at,
    ( SELECT
                CASE
                    WHEN ((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 39))::bigint > 0) THEN ('1970-01-01 00:00:00+00'::timestamp with time zone + (((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 39))::bigint)::double precision * '00:00:00.000001'::interval))
                    ELSE NULL::timestamp with time zone
                END AS "case"
           FROM counterfoil.fields f
          WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id)))) AS not_before,
    ( SELECT COALESCE(NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb -> 40), 'null'::jsonb), '[]'::jsonb) AS "coalesce"
           FROM counterfoil.fields f
          WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id)))) AS after,
    ( SELECT
                CASE
                    WHEN ((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 16))::bigint = 0) THEN NULL::text
                    WHEN ((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 50) <> ''::text) OR (EXISTS ( SELECT 1
                       FROM (counterfoil.fields g
                         CROSS JOIN LATERAL jsonb_each_text(NULLIF(((replace(replace(replace(convert_from(substr(g.value, (POSITION((' '::bytea) IN (g.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb -> 0), 'null'::jsonb)) p(key, value))
                      WHERE ((g.generation = t.generation) AND (g.name = 'pause:all'::bytea) AND (((replace(replace(replace(p.value, '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 1) = ANY (ARRAY[''::text, ((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 6)])) AND
                            CASE
                                WHEN (((replace(replace(replace(p.value, '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 0) <> ''::text) THEN (convert_from(
                                CASE
                                    WHEN (POSITION(('\000'::bytea) IN (a.capability)) > 0) THEN decode(replace(replace(encode(a.capability, 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
                                    ELSE a.capability
                                END, 'UTF8'::name) ~~ like_escape(translate(replace(replace(replace(((replace(replace(replace(p.value, '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 0), '!'::text, '!!'::text), '%'::text, '!%'::text), '_'::text, '!_'::text), (chr(42) || chr(63)), (chr(37) || chr(95))), '!'::text))
                                ELSE ((((replace(replace(replace(p.value, '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 1) <> ''::text) OR (((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 4) <> 'notify'::text))
                            END)))) THEN 'pause'::text
                    WHEN (NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb -> 41), 'null'::jsonb) <> '[]'::jsonb) THEN 'dependency'::text
                    WHEN (((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 39))::bigint)::numeric > (EXTRACT(epoch FROM now()) * (1000000)::numeric)) THEN 'schedule'::text
                    WHEN ((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 45))::bigint <> 0) THEN 'order'::text
                    WHEN (((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 48))::bigint)::numeric > (EXTRACT(epoch FROM now()) * (1000000)::numeric)) THEN 'rate'::text
                    WHEN (((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 47) = 'asleep'::text) THEN 'rate'::text
                    ELSE NULL::text
                END AS "case"
           FROM counterfoil.fields f
          WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id)))) AS held_by,
    ( SELECT
                CASE
                    WHEN ((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 16))::bigint = 0) THEN NULL::timestamp with time zone
                    WHEN ((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 50) <> ''::text) OR (EXISTS ( SELECT 1
                       FROM (counterfoil.fields g
                         CROSS JOIN LATERAL jsonb_each_text(NULLIF(((replace(replace(replace(convert_from(substr(g.value, (POSITION((' '::bytea) IN (g.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb -> 0), 'null'::jsonb)) p(key, value))
                      WHERE ((g.generation = t.generation) AND (g.name = 'pause:all'::bytea) AND (((replace(replace(replace(p.value, '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 1) = ANY (ARRAY[''::text, ((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 6)])) AND
                            CASE
                                WHEN (((replace(replace(replace(p.value, '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 0) <> ''::text) THEN (convert_from(
                                CASE
                                    WHEN (POSITION(('\000'::bytea) IN (a.capability)) > 0) THEN decode(replace(replace(encode(a.capability, 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
                                    ELSE a.capability
                                END, 'UTF8'::name) ~~ like_escape(translate(replace(replace(replace(((replace(replace(replace(p.value, '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 0), '!'::text, '!!'::text), '%'::text, '!%'::text), '_'::text, '!_'::text), (chr(42) || chr(63)), (chr(37) || chr(95))), '!'::text))
                                ELSE ((((replace(replace(replace(p.value, '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 1) <> ''::text) OR (((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 4) <> 'notify'::text))
                            END)))) THEN NULL::timestamp with time zone
                    WHEN (NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb -> 41), 'null'::jsonb) <> '[]'::jsonb) THEN NULL::timestamp with time zone
                    WHEN (((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 39))::bigint)::numeric > (EXTRACT(epoch FROM now()) * (1000000)::numeric)) THEN ('1970-01-01 00:00:00+00'::timestamp with time zone + (((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 39))::bigint)::double precision * '00:00:00.000001'::interval))
                    WHEN ((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 45))::bigint <> 0) THEN NULL::timestamp with time zone
                    WHEN (((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 48))::bigint)::numeric > (EXTRACT(epoch FROM now()) * (1000000)::numeric)) THEN ('1970-01-01 00:00:00+00'::timestamp with time zone + (((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 48))::bigint)::double precision * '00:00:00.000001'::interval))
                    WHEN (((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 47) = 'asleep'::text) THEN NULL::timestamp with time zone
                    ELSE NULL::timestamp with time zone
                END AS "case"
           FROM counterfoil.fields f
          WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id)))) AS held_until,
        CASE
            WHEN ((COALESCE(( SELECT (((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 54))::bigint AS int8
               FROM counterfoil.fields f
              WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id)))), (0)::bigint) > 0) OR (COALESCE(( SELECT (((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 52))::bigint AS int8
               FROM counterfoil.fields f
              WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id)))), (0)::bigint) > 0)) THEN ( SELECT NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb -> 53), 'null'::jsonb) AS "nullif"
               FROM counterfoil.fields f
              WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id))))
            ELSE ( SELECT COALESCE(jsonb_agg(to_jsonb(convert_from(
                    CASE
                        WHEN (POSITION(('\000'::bytea) IN (x.actor)) > 0) THEN decode(replace(replace(encode(x.actor, 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
                        ELSE x.actor
                    END, 'UTF8'::name)) ORDER BY x.seq), '[]'::jsonb) AS "coalesce"
               FROM counterfoil.entries x
              WHERE ((x.tenant = t.number) AND (x.seq = ( WITH RECURSIVE chain(seq) AS (
                             SELECT a.revision
                            UNION ALL
                             SELECT ( SELECT e.prev
                                       FROM counterfoil.entries e
                                      WHERE ((e.tenant = t.number) AND (e.seq = chain_1.seq) AND ((e.type = 'action.approved'::bytea) IS NOT TRUE))) AS prev
                               FROM chain chain_1
                              WHERE (chain_1.seq > 0)
                            )
                     SELECT ( SELECT e.seq
                               FROM counterfoil.entries e
                              WHERE ((e.tenant = t.number) AND (e.seq = chain.seq))) AS seq
                       FROM chain
                      WHERE (chain.seq IS NOT NULL)
                      ORDER BY chain.seq
                     LIMIT 1))))
        END AS approved_by,
    (COALESCE(( SELECT (((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 54))::bigint AS int8
           FROM counterfoil.fields f
          WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id)))), (0)::bigint) > 0) AS amended,
        CASE
            WHEN (a.status = 'succeeded'::text) THEN convert_from(
            CASE
                WHEN (POSITION(('\000'::bytea) IN (a.receipt)) > 0) THEN decode(replace(replace(encode(a.receipt, 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
                ELSE a.receipt
            END, 'UTF8'::name)
            ELSE NULL::text
        END AS receipt_id
   FROM (counterfoil.tenants t
     CROSS JOIN counterfoil.action_rows a)
  WHERE (a.generation = t.generation);
CREATE TABLE counterfoil.blocks (
    tenant integer NOT NULL,
    number bigint NOT NULL,
    hash bytea
);
CREATE VIEW counterfoil.calls WITH (security_barrier='true') AS
 SELECT t.name AS tenant,
    convert_from(
        CASE
            WHEN (POSITION(('\000'::bytea) IN (substr(f.name, 6))) > 0) THEN decode(replace(replace(encode(substr(f.name, 6), 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
            ELSE substr(f.name, 6)
        END, 'UTF8'::name) AS call_id,
    ((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 2) AS source,
    ((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 0) AS phase,
    COALESCE(( SELECT p.value
           FROM jsonb_each_text(NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb -> 1), 'null'::jsonb)) p(key, value)
          ORDER BY
                CASE p.value
                    WHEN 'bridged'::text THEN 3
                    WHEN 'cancelled'::text THEN 2
                    WHEN 'started'::text THEN 1
                    ELSE 0
                END DESC
         LIMIT 1), 'none'::text) AS transfer,
    ( SELECT COALESCE(jsonb_agg(jsonb_build_object('id', NULLIF(p.key, ''::text), 'state', p.value) ORDER BY (p.key COLLATE "C")), '[]'::jsonb) AS "coalesce"
           FROM jsonb_each_text(NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb -> 1), 'null'::jsonb)) p(key, value)
          WHERE ((p.key <> ''::text) OR (( SELECT count(*) AS count
                   FROM jsonb_each_text(NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb -> 1), 'null'::jsonb)) others(key, value)) = 1))) AS transfers,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + (((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 3))::bigint)::double precision * '00:00:00.000001'::interval)) AS first_heard_at,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + (((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 4))::bigint)::double precision * '00:00:00.000001'::interval)) AS last_heard_at,
    ( SELECT ((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'direction'::text)
           FROM (( WITH RECURSIVE links(seq) AS (
                         SELECT (convert_from(substr(f.value, 1, (POSITION((' '::bytea) IN (f.value)) - 1)), 'UTF8'::name))::bigint AS convert_from
                        UNION ALL
                         SELECT ( SELECT e.prev
                                   FROM counterfoil.entries e
                                  WHERE ((e.tenant = t.number) AND (e.seq = links_1.seq))) AS prev
                           FROM links links_1
                          WHERE (links_1.seq > 0)
                        )
                 SELECT links.seq
                   FROM links) link
             CROSS JOIN counterfoil.entries r)
          WHERE ((r.tenant = t.number) AND (r.seq = link.seq) AND (((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'direction'::text) IS NOT NULL))
          ORDER BY
                CASE ((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'phase'::text)
                    WHEN 'pending'::text THEN 0
                    WHEN 'started'::text THEN 1
                    WHEN 'ended'::text THEN 2
                    WHEN 'analyzed'::text THEN 3
                    ELSE NULL::integer
                END DESC, (((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'direction'::text) COLLATE "C") DESC
         LIMIT 1) AS direction,
    (NULLIF((( SELECT (replace(replace(replace(convert_from(substr(b.packed, 18), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb AS replace
           FROM counterfoil.bodies b
          WHERE ((b.tenant = t.number) AND (b.key = ( SELECT ((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'numbers'::text)
                   FROM (( WITH RECURSIVE links(seq) AS (
                                 SELECT (convert_from(substr(f.value, 1, (POSITION((' '::bytea) IN (f.value)) - 1)), 'UTF8'::name))::bigint AS convert_from
                                UNION ALL
                                 SELECT ( SELECT e.prev
   FROM counterfoil.entries e
  WHERE ((e.tenant = t.number) AND (e.seq = links_1.seq))) AS prev
                                   FROM links links_1
                                  WHERE (links_1.seq > 0)
                                )
                         SELECT links.seq
                           FROM links) link
                     CROSS JOIN counterfoil.entries r)
                  WHERE ((r.tenant = t.number) AND (r.seq = link.seq) AND ( SELECT true
                           FROM counterfoil.bodies b_1
                          WHERE ((b_1.tenant = t.number) AND (b_1.key = ((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'numbers'::text)) AND (substr(b_1.packed, 1, 1) = 'p'::bytea))))
                  ORDER BY
                        CASE ((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'phase'::text)
                            WHEN 'pending'::text THEN 0
                            WHEN 'started'::text THEN 1
                            WHEN 'ended'::text THEN 2
                            WHEN 'analyzed'::text THEN 3
                            ELSE NULL::integer
                        END, (((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'webhook'::text) COLLATE "C")
                 LIMIT 1)) AND (substr(b.packed, 1, 1) = 'p'::bytea))) -> 'numbers'::text), 'null'::jsonb) ->> 'from'::text) AS from_number,
    (NULLIF((( SELECT (replace(replace(replace(convert_from(substr(b.packed, 18), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb AS replace
           FROM counterfoil.bodies b
          WHERE ((b.tenant = t.number) AND (b.key = ( SELECT ((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'numbers'::text)
                   FROM (( WITH RECURSIVE links(seq) AS (
                                 SELECT (convert_from(substr(f.value, 1, (POSITION((' '::bytea) IN (f.value)) - 1)), 'UTF8'::name))::bigint AS convert_from
                                UNION ALL
                                 SELECT ( SELECT e.prev
   FROM counterfoil.entries e
  WHERE ((e.tenant = t.number) AND (e.seq = links_1.seq))) AS prev
                                   FROM links links_1
                                  WHERE (links_1.seq > 0)
                                )
                         SELECT links.seq
                           FROM links) link
                     CROSS JOIN counterfoil.entries r)
                  WHERE ((r.tenant = t.number) AND (r.seq = link.seq) AND ( SELECT true
                           FROM counterfoil.bodies b_1
                          WHERE ((b_1.tenant = t.number) AND (b_1.key = ((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'numbers'::text)) AND (substr(b_1.packed, 1, 1) = 'p'::bytea))))
                  ORDER BY
                        CASE ((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'phase'::text)
                            WHEN 'pending'::text THEN 0
                            WHEN 'started'::text THEN 1
                            WHEN 'ended'::text THEN 2
                            WHEN 'analyzed'::text THEN 3
                            ELSE NULL::integer
                        END, (((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'webhook'::text) COLLATE "C")
                 LIMIT 1)) AND (substr(b.packed, 1, 1) = 'p'::bytea))) -> 'numbers'::text), 'null'::jsonb) ->> 'to'::text) AS to_number,
    ((( SELECT ((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'duration'::text)
           FROM (( WITH RECURSIVE links(seq) AS (
                         SELECT (convert_from(substr(f.value, 1, (POSITION((' '::bytea) IN (f.value)) - 1)), 'UTF8'::name))::bigint AS convert_from
                        UNION ALL
                         SELECT ( SELECT e.prev
                                   FROM counterfoil.entries e
                                  WHERE ((e.tenant = t.number) AND (e.seq = links_1.seq))) AS prev
                           FROM links links_1
                          WHERE (links_1.seq > 0)
                        )
                 SELECT links.seq
                   FROM links) link
             CROSS JOIN counterfoil.entries r)
          WHERE ((r.tenant = t.number) AND (r.seq = link.seq) AND (((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'duration'::text) IS NOT NULL))
          ORDER BY
                CASE ((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'phase'::text)
                    WHEN 'pending'::text THEN 0
                    WHEN 'started'::text THEN 1
                    WHEN 'ended'::text THEN 2
                    WHEN 'analyzed'::text THEN 3
                    ELSE NULL::integer
                END DESC, (((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'duration'::text))::bigint DESC
         LIMIT 1))::double precision / (1000000)::double precision) AS duration_seconds,
    ( SELECT ((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'ended_reason'::text)
           FROM (( WITH RECURSIVE links(seq) AS (
                         SELECT (convert_from(substr(f.value, 1, (POSITION((' '::bytea) IN (f.value)) - 1)), 'UTF8'::name))::bigint AS convert_from
                        UNION ALL
                         SELECT ( SELECT e.prev
                                   FROM counterfoil.entries e
                                  WHERE ((e.tenant = t.number) AND (e.seq = links_1.seq))) AS prev
                           FROM links links_1
                          WHERE (links_1.seq > 0)
                        )
                 SELECT links.seq
                   FROM links) link
             CROSS JOIN counterfoil.entries r)
          WHERE ((r.tenant = t.number) AND (r.seq = link.seq) AND (((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'ended_reason'::text) IS NOT NULL))
          ORDER BY
                CASE ((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'phase'::text)
                    WHEN 'pending'::text THEN 0
                    WHEN 'started'::text THEN 1
                    WHEN 'ended'::text THEN 2
                    WHEN 'analyzed'::text THEN 3
                    ELSE NULL::integer
                END DESC, (((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'ended_reason'::text) COLLATE "C") DESC
         LIMIT 1) AS ended_reason,
    ( SELECT ((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'answered_by'::text)
           FROM (( WITH RECURSIVE links(seq) AS (
                         SELECT (convert_from(substr(f.value, 1, (POSITION((' '::bytea) IN (f.value)) - 1)), 'UTF8'::name))::bigint AS convert_from
                        UNION ALL
                         SELECT ( SELECT e.prev
                                   FROM counterfoil.entries e
                                  WHERE ((e.tenant = t.number) AND (e.seq = links_1.seq))) AS prev
                           FROM links links_1
                          WHERE (links_1.seq > 0)
                        )
                 SELECT links.seq
                   FROM links) link
             CROSS JOIN counterfoil.entries r)
          WHERE ((r.tenant = t.number) AND (r.seq = link.seq) AND (((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'answered_by'::text) IS NOT NULL))
          ORDER BY
                CASE ((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'phase'::text)
                    WHEN 'pending'::text THEN 0
                    WHEN 'started'::text THEN 1
                    WHEN 'ended'::text THEN 2
                    WHEN 'analyzed'::text THEN 3
                    ELSE NULL::integer
                END DESC, (((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'answered_by'::text) COLLATE "C") DESC
         LIMIT 1) AS answered_by,
    ( SELECT COALESCE(jsonb_agg(to_jsonb(ids.id) ORDER BY (ids.id COLLATE "C")), '[]'::jsonb) AS "coalesce"
           FROM ( SELECT DISTINCT x.value AS id
                   FROM ((( WITH RECURSIVE links(seq) AS (
                                 SELECT (convert_from(substr(f.value, 1, (POSITION((' '::bytea) IN (f.value)) - 1)), 'UTF8'::name))::bigint AS convert_from
                                UNION ALL
                                 SELECT ( SELECT e.prev
   FROM counterfoil.entries e
  WHERE ((e.tenant = t.number) AND (e.seq = links_1.seq))) AS prev
                                   FROM links links_1
                                  WHERE (links_1.seq > 0)
                                )
                         SELECT links.seq
                           FROM links) link
                     CROSS JOIN counterfoil.entries r)
                     CROSS JOIN LATERAL jsonb_array_elements_text(NULLIF((( WITH RECURSIVE chain(seq) AS (
                                 SELECT ( SELECT (convert_from(substr(f_1.value, 1, (POSITION((' '::bytea) IN (f_1.value)) - 1)), 'UTF8'::name))::bigint AS convert_from
   FROM counterfoil.fields f_1
  WHERE ((f_1.generation = t.generation) AND (f_1.name = convert_to(((replace(replace(replace(convert_from(r.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'webhook'::text), 'UTF8'::name)))) AS convert_from
                                UNION ALL
                                 SELECT ( SELECT e.prev
   FROM counterfoil.entries e
  WHERE ((e.tenant = t.number) AND (e.seq = chain_1.seq) AND ((e.type = 'webhook.received'::bytea) IS NOT TRUE))) AS prev
                                   FROM chain chain_1
                                  WHERE (chain_1.seq > 0)
                                )
                         SELECT ( SELECT (replace(replace(replace(convert_from(e.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb AS replace
                                   FROM counterfoil.entries e
                                  WHERE ((e.tenant = t.number) AND (e.seq = chain.seq))) AS replace
                           FROM chain
                          WHERE (chain.seq IS NOT NULL)
                          ORDER BY chain.seq
                         LIMIT 1) -> 'triggered'::text), 'null'::jsonb)) WITH ORDINALITY x(value, key))
                  WHERE ((r.tenant = t.number) AND (r.seq = link.seq))) ids) AS triggered
   FROM (counterfoil.tenants t
     CROSS JOIN counterfoil.fields f)
  WHERE ((f.generation = t.generation) AND (f.name > 'call:'::bytea) AND (f.name < 'call;'::bytea));
CREATE VIEW counterfoil.events AS
 SELECT t.name AS tenant,
    e.seq,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((e.at)::double precision * '00:00:00.000001'::interval)) AS at,
    convert_from(e.type, 'UTF8'::name) AS type,
    convert_from(
        CASE
            WHEN (POSITION(('\000'::bytea) IN (e.subject)) > 0) THEN decode(replace(replace(encode(e.subject, 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
            ELSE e.subject
        END, 'UTF8'::name) AS subject,
    convert_from(
        CASE
            WHEN (POSITION(('\000'::bytea) IN (e.actor)) > 0) THEN decode(replace(replace(encode(e.actor, 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
            ELSE e.actor
        END, 'UTF8'::name) AS actor,
        CASE
            WHEN (e.type = 'key.created'::bytea) THEN ((replace(replace(replace(convert_from(e.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb - 'sha256'::text)
            ELSE (replace(replace(replace(convert_from(e.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb
        END AS data,
    e.version,
    e.prev,
    NULLIF(convert_from(e.body, 'UTF8'::name), ''::text) AS body_digest,
        CASE
            WHEN (e.type <> 'config.loaded'::bytea) THEN ( SELECT (replace(replace(replace(convert_from(substr(b.packed, 18), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb AS replace
               FROM counterfoil.bodies b
              WHERE ((b.tenant = t.number) AND (b.key = convert_from(substr(e.body, 1, 16), 'UTF8'::name)) AND (substr(b.packed, 1, 1) = 'p'::bytea)))
            ELSE NULL::jsonb
        END AS body
   FROM (counterfoil.tenants t
     CROSS JOIN counterfoil.entries e)
  WHERE (e.tenant = t.number);
CREATE TABLE counterfoil.history (
    id text,
    version integer,
    numbers integer
);
CREATE TABLE counterfoil.members (
    generation integer NOT NULL,
    member bytea NOT NULL
);
CREATE VIEW counterfoil.runs WITH (security_barrier='true') AS
 SELECT t.name AS tenant,
    convert_from(
        CASE
            WHEN (POSITION(('\000'::bytea) IN (substr(f.name, 5))) > 0) THEN decode(replace(replace(encode(substr(f.name, 5), 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
            ELSE substr(f.name, 5)
        END, 'UTF8'::name) AS id,
    ( SELECT count(*) AS count
           FROM counterfoil.members
          WHERE ((members.generation = t.generation) AND (members.member > (('r:'::bytea || decode(replace(replace(encode(decode(replace(replace(encode(substr(f.name, 5), 'escape'::text), '\\'::text, '\134'::text), '%'::text, '%25'::text), 'escape'::text), 'escape'::text), '\\'::text, '\134'::text), ' '::text, '%20'::text), 'escape'::text)) || ' '::bytea)) AND (members.member < (('r:'::bytea || decode(replace(replace(encode(decode(replace(replace(encode(substr(f.name, 5), 'escape'::text), '\\'::text, '\134'::text), '%'::text, '%25'::text), 'escape'::text), 'escape'::text), '\\'::text, '\134'::text), ' '::text, '%20'::text), 'escape'::text)) || '!'::bytea)))) AS actions,
    ( SELECT COALESCE(jsonb_object_agg(totals.dimension, trim_scale((totals.total * 0.000001))), '{}'::jsonb) AS "coalesce"
           FROM ( SELECT counters.dimension,
                    sum(counters.part) AS total
                   FROM ( SELECT convert_from(
                                CASE
                                    WHEN (POSITION(('\000'::bytea) IN (substr(c.name, (length((('+held:@'::bytea || substr(f.name, 5)) || ':'::bytea)) + 1)))) > 0) THEN decode(replace(replace(encode(substr(c.name, (length((('+held:@'::bytea || substr(f.name, 5)) || ':'::bytea)) + 1)), 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
                                    ELSE substr(c.name, (length((('+held:@'::bytea || substr(f.name, 5)) || ':'::bytea)) + 1))
                                END, 'UTF8'::name) AS dimension,
                            (((convert_from(substr(c.value, 1, (POSITION((' '::bytea) IN (c.value)) - 1)), 'UTF8'::name))::numeric * ('1000000000000'::bigint)::numeric) + (convert_from(substr(c.value, (POSITION((' '::bytea) IN (c.value)) + 1)), 'UTF8'::name))::numeric) AS part
                           FROM counterfoil.fields c
                          WHERE ((c.generation = t.generation) AND (c.name > (('+held:@'::bytea || substr(f.name, 5)) || ':'::bytea)) AND (c.name < (('+held:@'::bytea || substr(f.name, 5)) || ';'::bytea)) AND (POSITION((':'::bytea) IN (substr(c.name, (length((('+held:@'::bytea || substr(f.name, 5)) || ':'::bytea)) + 1)))) = 0))
                        UNION ALL
                         SELECT convert_from(
                                CASE
                                    WHEN (POSITION(('\000'::bytea) IN (substr(c.name, (length((('+spent:@'::bytea || substr(f.name, 5)) || ':'::bytea)) + 1)))) > 0) THEN decode(replace(replace(encode(substr(c.name, (length((('+spent:@'::bytea || substr(f.name, 5)) || ':'::bytea)) + 1)), 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
                                    ELSE substr(c.name, (length((('+spent:@'::bytea || substr(f.name, 5)) || ':'::bytea)) + 1))
                                END, 'UTF8'::name) AS dimension,
                            (((convert_from(substr(c.value, 1, (POSITION((' '::bytea) IN (c.value)) - 1)), 'UTF8'::name))::numeric * ('1000000000000'::bigint)::numeric) + (convert_from(substr(c.value, (POSITION((' '::bytea) IN (c.value)) + 1)), 'UTF8'::name))::numeric) AS part
                           FROM counterfoil.fields c
                          WHERE ((c.generation = t.generation) AND (c.name > (('+spent:@'::bytea || substr(f.name, 5)) || ':'::bytea)) AND (c.name < (('+spent:@'::bytea || substr(f.name, 5)) || ';'::bytea)) AND (POSITION((':'::bytea) IN (substr(c.name, (length((('+spent:@'::bytea || substr(f.name, 5)) || ':'::bytea)) + 1)))) = 0))
                        UNION ALL
                         SELECT convert_from(
                                CASE
                                    WHEN (POSITION(('\000'::bytea) IN (substr(c.name, (length((('+reported:@'::bytea || substr(f.name, 5)) || ':'::bytea)) + 1)))) > 0) THEN decode(replace(replace(encode(substr(c.name, (length((('+reported:@'::bytea || substr(f.name, 5)) || ':'::bytea)) + 1)), 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
                                    ELSE substr(c.name, (length((('+reported:@'::bytea || substr(f.name, 5)) || ':'::bytea)) + 1))
                                END, 'UTF8'::name) AS dimension,
                            (((convert_from(substr(c.value, 1, (POSITION((' '::bytea) IN (c.value)) - 1)), 'UTF8'::name))::numeric * ('1000000000000'::bigint)::numeric) + (convert_from(substr(c.value, (POSITION((' '::bytea) IN (c.value)) + 1)), 'UTF8'::name))::numeric) AS part
                           FROM counterfoil.fields c
                          WHERE ((c.generation = t.generation) AND (c.name > (('+reported:@'::bytea || substr(f.name, 5)) || ':'::bytea)) AND (c.name < (('+reported:@'::bytea || substr(f.name, 5)) || ';'::bytea)) AND (POSITION((':'::bytea) IN (substr(c.name, (length((('+reported:@'::bytea || substr(f.name, 5)) || ':'::bytea)) + 1)))) = 0))) counters
                  GROUP BY counters.dimension
                 HAVING (sum(counters.part) <> (0)::numeric)) totals) AS used,
    NULLIF((( SELECT (replace(replace(replace(convert_from(substr(b.packed, 18), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb AS replace
           FROM counterfoil.bodies b
          WHERE ((b.tenant = t.number) AND (b.key = ((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 2)) AND (substr(b.packed, 1, 1) = 'p'::bytea))) -> 'checkpoint'::text), 'null'::jsonb) AS checkpoint,
        CASE
            WHEN ((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 3))::bigint > 0) THEN ('1970-01-01 00:00:00+00'::timestamp with time zone + (((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 3))::bigint)::double precision * '00:00:00.000001'::interval))
            ELSE NULL::timestamp with time zone
        END AS checkpoint_at,
    NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 5), ''::text) AS fallback_reason,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + (((((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 0))::bigint)::double precision * '00:00:00.000001'::interval)) AS started_at,
    ( SELECT ('1970-01-01 00:00:00+00'::timestamp with time zone + ((((('x'::text || convert_from(substr(members.member, (POSITION((' '::bytea) IN (members.member)) + 1), 14), 'UTF8'::name)))::bit(56))::bigint)::double precision * '00:00:00.000001'::interval))
           FROM counterfoil.members
          WHERE ((members.generation = t.generation) AND (members.member > (('proof:'::bytea || decode(replace(replace(encode(decode(replace(replace(encode(substr(f.name, 5), 'escape'::text), '\\'::text, '\134'::text), '%'::text, '%25'::text), 'escape'::text), 'escape'::text), '\\'::text, '\134'::text), ' '::text, '%20'::text), 'escape'::text)) || ' '::bytea)) AND (members.member < (('proof:'::bytea || decode(replace(replace(encode(decode(replace(replace(encode(substr(f.name, 5), 'escape'::text), '\\'::text, '\134'::text), '%'::text, '%25'::text), 'escape'::text), 'escape'::text), '\\'::text, '\134'::text), ' '::text, '%20'::text), 'escape'::text)) || '!'::bytea)))
          ORDER BY members.member DESC
         LIMIT 1) AS last_receipt_at
   FROM (counterfoil.tenants t
     CROSS JOIN counterfoil.fields f)
  WHERE ((f.generation = t.generation) AND (f.name > 'run:'::bytea) AND (f.name < 'run;'::bytea));
CREATE TABLE counterfoil.seals (
    tenant integer NOT NULL,
    number bigint NOT NULL,
    line bytea
);
CREATE VIEW counterfoil.spending AS
 SELECT t.name AS tenant,
    convert_from(
        CASE
            WHEN (POSITION(('\000'::bytea) IN (a.id)) > 0) THEN decode(replace(replace(encode(a.id, 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
            ELSE a.id
        END, 'UTF8'::name) AS action_id,
    convert_from(
        CASE
            WHEN (POSITION(('\000'::bytea) IN (a.capability)) > 0) THEN decode(replace(replace(encode(a.capability, 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
            ELSE a.capability
        END, 'UTF8'::name) AS capability,
    ( SELECT NULLIF(((replace(replace(replace(convert_from(substr(f.value, (POSITION((' '::bytea) IN (f.value)) + 1)), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 6), ''::text) AS "nullif"
           FROM counterfoil.fields f
          WHERE ((f.generation = t.generation) AND (f.name = ('action:'::bytea || a.id)))) AS run,
    a.status,
    c.key AS dimension,
    (c.value)::numeric AS amount,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((a.time_us)::double precision * '00:00:00.000001'::interval)) AS created_at,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((a.finished_us)::double precision * '00:00:00.000001'::interval)) AS finished_at
   FROM ((counterfoil.tenants t
     CROSS JOIN counterfoil.action_rows a)
     CROSS JOIN LATERAL jsonb_each_text((replace(replace(replace(a.cost, '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb) c(key, value))
  WHERE ((a.generation = t.generation) AND (a.finished_us > 0));
CREATE TABLE counterfoil.subscribers (
    tenant text NOT NULL,
    name text NOT NULL,
    seq bigint,
    at bigint
);
CREATE TABLE counterfoil.tallies (
    generation integer NOT NULL,
    digits integer NOT NULL,
    prefix bytea NOT NULL,
    members bigint
);
CREATE TABLE counterfoil.texts (
    id bigint NOT NULL,
    time_us bigint,
    call_us bigint,
    list integer,
    item bytea,
    call bytea,
    text bytea
);
CREATE VIEW counterfoil.webhooks WITH (security_barrier='true') AS
 SELECT t.name AS tenant,
    convert_from(
        CASE
            WHEN (POSITION(('\000'::bytea) IN (substr(w.subject, 9))) > 0) THEN decode(replace(replace(encode(substr(w.subject, 9), 'escape'::text), '\\'::text, '\134'::text), '\000'::text, '\357\277\275'::text), 'escape'::text)
            ELSE substr(w.subject, 9)
        END, 'UTF8'::name) AS id,
    ((replace(replace(replace(convert_from(w.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'source'::text) AS source,
    COALESCE(((replace(replace(replace(convert_from(w.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'event'::text), ''::text) AS event,
    ((replace(replace(replace(convert_from(w.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'call'::text) AS call_id,
    false AS duplicate,
    (((replace(replace(replace(convert_from(w.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb ->> 'unfamiliar'::text) IS NOT NULL) AS unfamiliar,
    ((( WITH RECURSIVE chain(seq) AS (
                 SELECT ( SELECT (convert_from(substr(f.value, 1, (POSITION((' '::bytea) IN (f.value)) - 1)), 'UTF8'::name))::bigint AS convert_from
                           FROM counterfoil.fields f
                          WHERE ((f.generation = t.generation) AND (f.name = w.subject))) AS convert_from
                UNION ALL
                 SELECT ( SELECT e.prev
                           FROM counterfoil.entries e
                          WHERE ((e.tenant = t.number) AND (e.seq = chain_1.seq) AND ((e.type = 'webhook.received'::bytea) IS NOT TRUE))) AS prev
                   FROM chain chain_1
                  WHERE (chain_1.seq > 0)
                )
         SELECT ( SELECT (replace(replace(replace(convert_from(e.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb AS replace
                   FROM counterfoil.entries e
                  WHERE ((e.tenant = t.number) AND (e.seq = chain.seq))) AS replace
           FROM chain
          WHERE (chain.seq IS NOT NULL)
          ORDER BY chain.seq
         LIMIT 1) ->> 'held'::text) IS NOT NULL) AS held,
    COALESCE(NULLIF((( WITH RECURSIVE chain(seq) AS (
                 SELECT ( SELECT (convert_from(substr(f.value, 1, (POSITION((' '::bytea) IN (f.value)) - 1)), 'UTF8'::name))::bigint AS convert_from
                           FROM counterfoil.fields f
                          WHERE ((f.generation = t.generation) AND (f.name = w.subject))) AS convert_from
                UNION ALL
                 SELECT ( SELECT e.prev
                           FROM counterfoil.entries e
                          WHERE ((e.tenant = t.number) AND (e.seq = chain_1.seq) AND ((e.type = 'webhook.received'::bytea) IS NOT TRUE))) AS prev
                   FROM chain chain_1
                  WHERE (chain_1.seq > 0)
                )
         SELECT ( SELECT (replace(replace(replace(convert_from(e.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb AS replace
                   FROM counterfoil.entries e
                  WHERE ((e.tenant = t.number) AND (e.seq = chain.seq))) AS replace
           FROM chain
          WHERE (chain.seq IS NOT NULL)
          ORDER BY chain.seq
         LIMIT 1) -> 'triggered'::text), 'null'::jsonb), '[]'::jsonb) AS triggered,
    ( SELECT COALESCE(jsonb_agg(to_jsonb(x.value) ORDER BY s.seq, x.key), '[]'::jsonb) AS "coalesce"
           FROM ((( WITH RECURSIVE links(seq) AS (
                         SELECT ( SELECT (convert_from(substr(f.value, 1, (POSITION((' '::bytea) IN (f.value)) - 1)), 'UTF8'::name))::bigint AS convert_from
                                   FROM counterfoil.fields f
                                  WHERE ((f.generation = t.generation) AND (f.name = w.subject))) AS convert_from
                        UNION ALL
                         SELECT ( SELECT e.prev
                                   FROM counterfoil.entries e
                                  WHERE ((e.tenant = t.number) AND (e.seq = links_1.seq))) AS prev
                           FROM links links_1
                          WHERE (links_1.seq > 0)
                        )
                 SELECT links.seq
                   FROM links) link
             CROSS JOIN counterfoil.entries s)
             CROSS JOIN LATERAL jsonb_array_elements_text(NULLIF(((replace(replace(replace(convert_from(s.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb -> 'settled'::text), 'null'::jsonb)) WITH ORDINALITY x(value, key))
          WHERE ((s.tenant = t.number) AND (s.seq = link.seq))) AS settled,
    ( SELECT COALESCE(jsonb_agg(to_jsonb(x.value) ORDER BY s.seq, x.key), '[]'::jsonb) AS "coalesce"
           FROM ((( WITH RECURSIVE links(seq) AS (
                         SELECT ( SELECT (convert_from(substr(f.value, 1, (POSITION((' '::bytea) IN (f.value)) - 1)), 'UTF8'::name))::bigint AS convert_from
                                   FROM counterfoil.fields f
                                  WHERE ((f.generation = t.generation) AND (f.name = w.subject))) AS convert_from
                        UNION ALL
                         SELECT ( SELECT e.prev
                                   FROM counterfoil.entries e
                                  WHERE ((e.tenant = t.number) AND (e.seq = links_1.seq))) AS prev
                           FROM links links_1
                          WHERE (links_1.seq > 0)
                        )
                 SELECT links.seq
                   FROM links) link
             CROSS JOIN counterfoil.entries s)
             CROSS JOIN LATERAL jsonb_array_elements_text(NULLIF(((replace(replace(replace(convert_from(s.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb -> 'forwarded'::text), 'null'::jsonb)) WITH ORDINALITY x(value, key))
          WHERE ((s.tenant = t.number) AND (s.seq = link.seq))) AS forwarded,
    ('1970-01-01 00:00:00+00'::timestamp with time zone + ((w.at)::double precision * '00:00:00.000001'::interval)) AS received_at,
    COALESCE(NULLIF((( WITH RECURSIVE chain(seq) AS (
                 SELECT ( SELECT (convert_from(substr(f.value, 1, (POSITION((' '::bytea) IN (f.value)) - 1)), 'UTF8'::name))::bigint AS convert_from
                           FROM counterfoil.fields f
                          WHERE ((f.generation = t.generation) AND (f.name = w.subject))) AS convert_from
                UNION ALL
                 SELECT ( SELECT e.prev
                           FROM counterfoil.entries e
                          WHERE ((e.tenant = t.number) AND (e.seq = chain_1.seq) AND ((e.type = 'webhook.received'::bytea) IS NOT TRUE))) AS prev
                   FROM chain chain_1
                  WHERE (chain_1.seq > 0)
                )
         SELECT ( SELECT (replace(replace(replace(convert_from(e.data, 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb AS replace
                   FROM counterfoil.entries e
                  WHERE ((e.tenant = t.number) AND (e.seq = chain.seq))) AS replace
           FROM chain
          WHERE (chain.seq IS NOT NULL)
          ORDER BY chain.seq
         LIMIT 1) -> 'skipped'::text), 'null'::jsonb), '[]'::jsonb) AS skipped,
    COALESCE(NULLIF((( SELECT (replace(replace(replace(convert_from(substr(b.packed, 18), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb AS replace
           FROM counterfoil.bodies b
          WHERE ((b.tenant = t.number) AND (b.key = convert_from(substr(w.body, 1, 16), 'UTF8'::name)) AND (substr(b.packed, 1, 1) = 'p'::bytea))) -> 'payload'::text), 'null'::jsonb), NULLIF((( SELECT (replace(replace(replace(convert_from(substr(b.packed, 18), 'UTF8'::name), '\\'::text, '\u005c'::text), '\u0000'::text, '\ufffd'::text), '\u005c'::text, '\\'::text))::jsonb AS replace
           FROM counterfoil.bodies b
          WHERE ((b.tenant = t.number) AND (b.key = convert_from(substr(w.body, 1, 16), 'UTF8'::name)) AND (substr(b.packed, 1, 1) = 'p'::bytea))) -> 'text'::text), 'null'::jsonb)) AS payload
   FROM (counterfoil.tenants t
     CROSS JOIN counterfoil.entries w)
  WHERE ((w.tenant = t.number) AND (w.type = 'webhook.received'::bytea) AND (w.prev = 0));
INSERT INTO counterfoil.action_rows VALUES (1, 1798751969354918, 1798751969495410, 6, 'paid', 'pay', 'succeeded', '', 're_1', '\377\344\301\256\2216\326\332V\0336\344\346\372?\333\300l\267-', '{"usd":10}', '');
INSERT INTO counterfoil.action_rows VALUES (1, 1798751969616982, 1798751969680549, 15, 'amended', 'pay', 'succeeded', '', 're_1', 'X\220\365zcG#\017F\210\246\214j1\265\032\274\031k\215', '{"usd":4}', '');
INSERT INTO counterfoil.action_rows VALUES (1, 1798751969710172, 1798751969738868, 18, 'failed', 'pay', 'failed', 'handler_failed', '', '\263\002\004\373\332\337T\0025b\316\010\2336\265;;\3453a', '{}', '[1798751969710172,1798751969738868,{"usd":10000000},{},false,""]');
INSERT INTO counterfoil.action_rows VALUES (1, 1798751969751052, 1798751969751052, 19, 'refused', 'undeclared', 'refused', 'capability_undeclared', '', '''\316=\026\335t\207@\3043\305{\355\006\264(\270\237h\032', '{}', '[0,1798751969751052,{},{},false,""]');
INSERT INTO counterfoil.action_rows VALUES (1, 1798751969758101, 1798751969794016, 24, 'forward-7a6c2fc95c33646c0b2a03b5', 'forward.pay.billing', 'succeeded', '', 'cf-3c35d72cdf6ade2bba02796ee382d69f944e503a', '<5\327,\337j\336+\272\002yn\343\202\326\237\224NP:', '{}', '');
INSERT INTO counterfoil.action_rows VALUES (1, 1798751969518661, 1798751969589584, 25, 'erased', 'pay', 'succeeded', '', 're_1', '\331\202\025\256\317\231:\353\017#\322Mm\\o\263\221\011_\307', '{"usd":10}', '');
INSERT INTO counterfoil.action_rows VALUES (1, 1798751970689848, 1798751970733221, 28, 'recent', 'pay', 'succeeded', '', 're_1', '\025\231\215u4:\232\006\326\3051P\336\305\266KZ>\200\374', '{"usd":10}', '');
INSERT INTO counterfoil.action_rows VALUES (1, 1798751970837970, 0, 35, 'pending', 'pay', 'running', '', 're_2', '\261\326Z.1\345x*\202\226\007"\277\212>\326\302\244\377\023', '{"usd":10}', '[1798751970837970,0,{"usd":10000000},{},false,""]');
INSERT INTO counterfoil.action_rows VALUES (1, 1798751970894842, 0, 37, 'first-in-line', 'sync', 'awaiting_approval', '', '', '\003w\342wAB\035\036Z$</4\337z\330j\337@\252', '{"usd":10}', '[1798751970894842,0,{"usd":10000000},{},false,""]');
INSERT INTO counterfoil.action_rows VALUES (1, 1798751970907095, 0, 38, 'second-in-line', 'sync', 'queued', '', '', '\267\214\003\233\034\227\026\245\324\272Vn.A\200\272+\005\221\310', '{"usd":10}', '[1798751970907095,0,{"usd":10000000},{},false,""]');
INSERT INTO counterfoil.action_rows VALUES (1, 1798751970925982, 0, 39, 'follows', 'pay', 'queued', '', '', '\205\365~\034\327{e\011?\371)\250\\\200\\\365\217\302\014q', '{"usd":10}', '[1798751970925982,0,{"usd":10000000},{},false,""]');
INSERT INTO counterfoil.action_rows VALUES (1, 1798751970774713, 0, 40, 'unknown', 'pay', 'unknown', 'handler_raised', '', 'z\024\241\310\202t\226\235\260/\202H>\306\3317*\337\007\373', '{"usd":10}', '[1798751970774713,0,{"usd":10000000},{},false,""]');
INSERT INTO counterfoil.action_rows VALUES (1, 1798751970945789, 0, 44, 'forward-81cc1bbf559e824f1e28204c', 'forward.pay.billing', 'queued', '', '', '\237{\347\3174\247\340D\203b\233\272\250Q\012\310\307\236\332\033', '{}', '[1798751970945789,0,{},{},false,""]');
INSERT INTO counterfoil.action_rows VALUES (1, 1798751971216320, 0, 45, 'queued', 'pay', 'queued', '', '', '\261\226\321\321\267\310\331\330\2122\016\373\333xW\373i^os', '{"usd":10}', '[1798751971216320,0,{"usd":10000000},{},false,""]');
INSERT INTO counterfoil.bodies VALUES (1, 'N_qCKwUTLHuRCsPP', 'p\364I\316\371\3422\261\271I\373\346\333\315\002cz{"config":{"capabilities":[{"id":"pay","handler":"handlers:pay","approval":"args.then == ask","cost":{"usd":"args.amount"},"circuit":{"failures":50}},{"id":"sync","handler":"handlers:pay","approval":"args.then == ask","cost":{"usd":"args.amount"},"circuit":{"failures":50},"in_order":"{args.to}","rate":{"limit":100,"per":"1s"}}],"budgets":[{"id":"all","limits":{"usd":1000}}],"sources":[{"id":"pay","provider":"stripe","secrets":["[hidden]"],"forward":[{"id":"billing","url":"http://127.0.0.1:37407/billing","secrets":["[hidden]"],"retry":{"backoff":"10ms","max_backoff":"20ms"},"circuit":{"cooldown":"50ms"}}]}],"store":{"history":"postgresql://hidden@127.0.0.1:38073/postgres","seal_key":"seal.key"},"workers":{"grace":"200ms","drain":"5s"}}}');
INSERT INTO counterfoil.bodies VALUES (1, 'Vf-iKF_1hp0-lPub', 'p`@]L\032\216%g\276U\232C\371t\342\334{"args":{"then":"pay","amount":10,"to":"Zo\303\253","memo":"memo of paid"},"about":["paid"],"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}');
INSERT INTO counterfoil.bodies VALUES (1, 'OX9t6mA4XVpELMwE', 'p3j\300[\261sh[\2408\254\315\343\204w\262{"output":{"then":"pay","amount":10,"to":"Zo\303\253","memo":"memo of paid"}}');
INSERT INTO counterfoil.bodies VALUES (1, '5oWhfZ0JE4UxkK4W', 'p\335w\311C4D\246\376\247\311%\001m\2039\376{"args":{"then":"ask","amount":10,"to":"Zo\303\253","memo":"memo of amended"},"about":["amended"],"detail":"A person must approve it, because args.then == ask.","config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}');
INSERT INTO counterfoil.bodies VALUES (1, 'cERgTLLWdIlnGk6t', 'p\305\364\364H''\362Q\257#x\275\264\326V\211\232{"args":{"then":"ask","amount":4,"to":"Zo\303\253","memo":"memo of amended"},"about":["amended"],"detail":"A person must approve it, because args.then == ask.","config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}');
INSERT INTO counterfoil.bodies VALUES (1, 'ZadZ521PHMd52Ngh', 'p\371QO\375\225c \341\225\363\224u\303o\302\275{"output":{"then":"ask","amount":4,"to":"Zo\303\253","memo":"memo of amended"}}');
INSERT INTO counterfoil.bodies VALUES (1, 'paRKVv2F521ny-4E', 'p|\365\241N?PP8\005\255\324\255\324$\222\317{"args":{"then":"fail","amount":10,"to":"Zo\303\253","memo":"memo of failed"},"about":["failed"],"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}');
INSERT INTO counterfoil.bodies VALUES (1, 'Ye1cGXzbUz1TjaKN', 'p\011C\363\244\372\037X\243\270\035\215Df`\260\327{"detail":"No funds."}');
INSERT INTO counterfoil.bodies VALUES (1, '2lO6jI5y75yS6cy4', 'p\332\213\330k\355\343\333\226kK\252\316\276-!\233{"args":{"then":"pay","amount":10,"to":"Zo\303\253","memo":"memo of refused"},"about":["refused"],"detail":"''undeclared'' is not declared in the config. Known: forward.pay.billing, pay, sync.","config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}');
INSERT INTO counterfoil.bodies VALUES (1, '-0DLHy50xyCs6Ak0', 'p\301.\326)E\2505\276\031:\004\347~\036\364\314{"payload":{"id":"evt_1","type":"invoice.paid","data":{}},"bytes":"ewogICAiaWQiOiAiZXZ0XzEiLAogICAidHlwZSI6ICJpbnZvaWNlLnBhaWQiLAogICAiZGF0YSI6IHt9Cn0=","content_type":"application/json; charset=utf-8"}');
INSERT INTO counterfoil.bodies VALUES (1, 'OoeeO0egTijc0K4Q', 'p8\252\027\315\020\001b\2649t\304CP\215`\340{"args":{"webhook":"pay:c595965270bb5351372ec83714e3cfac","event":"invoice.paid"},"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}');
INSERT INTO counterfoil.bodies VALUES (1, 'Gp3pxQIf4-a3-92Z', 'p\342"<\336\331&\357y\267\3170\340\356\215\216\356{"output":{"status":200,"as_json":false}}');
INSERT INTO counterfoil.bodies VALUES (1, 'w24g0njqoGEwZKrh', 'p\205\030\030\007\347\376\023`<\220d\305\330O\323a{"args":{"then":"pay","amount":10,"to":"Zo\303\253","memo":"memo of recent"},"about":["recent"],"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}');
INSERT INTO counterfoil.bodies VALUES (1, 'EhYGwbl5wl_DDkcI', 'p%\263\266\015\331\373S%\376\020\003\312\312R\332Q{"output":{"then":"pay","amount":10,"to":"Zo\303\253","memo":"memo of recent"}}');
INSERT INTO counterfoil.bodies VALUES (1, 'VTw1J-s-1U821ifS', 'p\335n\217?\272t0\214S\232\374\336VJ\330\367{"args":{"then":"crash","amount":10,"to":"Zo\303\253","memo":"memo of unknown"},"about":["unknown"],"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}');
INSERT INTO counterfoil.bodies VALUES (1, 'Wx5KIaAYd97dIuyA', 'pvF\302uG\025\232\363u\0060\013\004\003\323\315{"detail":"OSError: lost"}');
INSERT INTO counterfoil.bodies VALUES (1, '-H0m6zks1ZcZgGMW', 'pgH>Y\360\302\354p\217\240,\246\340\321\203~{"args":{"then":"pend","amount":10,"to":"Zo\303\253","memo":"memo of pending"},"about":["pending"],"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}');
INSERT INTO counterfoil.bodies VALUES (1, 'pN48LYQ0SoYZ1Jfn', 'pa(\203\345\314G\201c\317\0135\343\225\311\323y{"args":{"then":"ask","amount":10,"to":"Zo\303\253","memo":"memo of first-in-line"},"about":["first-in-line"],"detail":"A person must approve it, because args.then == ask.","config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}');
INSERT INTO counterfoil.bodies VALUES (1, '9mXAPBBecmaZRIcf', 'p2\317\210\344\015KiUN\222;-\360\365,c{"args":{"then":"pay","amount":10,"to":"Zo\303\253","memo":"memo of second-in-line"},"about":["second-in-line"],"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}');
INSERT INTO counterfoil.bodies VALUES (1, 'HvPODe0RTIyw91lz', 'p\214\260\205#\031N8}\236YD\367\276\320\373"{"args":{"then":"pay","amount":10,"to":"Zo\303\253","memo":"memo of follows"},"about":["follows"],"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}');
INSERT INTO counterfoil.bodies VALUES (1, '6VXoV_yloytjNih9', 'pir\356\036\264\030\237\375(]\353\035\034\317tp{"payload":{"id":"evt_2","type":"invoice.paid","data":{}},"bytes":"ewogICAiaWQiOiAiZXZ0XzIiLAogICAidHlwZSI6ICJpbnZvaWNlLnBhaWQiLAogICAiZGF0YSI6IHt9Cn0=","content_type":"application/json; charset=utf-8"}');
INSERT INTO counterfoil.bodies VALUES (1, '_COr1obK3oRpbIep', 'p{<T&g\321\013c{\362\212\205\206\326\330\301{"args":{"webhook":"pay:2b2fa70737296bab22c074d0d2c209f9","event":"invoice.paid"},"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}');
INSERT INTO counterfoil.bodies VALUES (1, 'qdu97I0CGwiZPDVH', 'p\360\333\253\341\036g\012\037EwA\342\357\211\001\371{"args":{"then":"pay","amount":10,"to":"Zo\303\253","memo":"memo of queued"},"about":["queued"],"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}');
INSERT INTO counterfoil.entries VALUES (1, 1798751969382713, 0, 1, 1, 'history.attached', 'history:current', 'history', '{"id":"56dd96635fc04dde9f391e3f4a6c01a8","time":1798751969367797}', '');
INSERT INTO counterfoil.entries VALUES (2, 1798751969389637, 0, 1, 1, 'config.loaded', 'config:current', 'config', '{"digest":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6","time":1798751969386771}', 'N_qCKwUTLHuRCsPPmF-19npp7enBMy49bU1CpauCsv4');
INSERT INTO counterfoil.entries VALUES (3, 1798751969395627, 0, 1, 1, 'run.started', 'run:r1', 'client', '{"time":1798751969354918,"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', '');
INSERT INTO counterfoil.entries VALUES (4, 1798751969395627, 0, 1, 1, 'action.admitted', 'action:paid', 'client', '{"capability":"pay","digest":"099ad02590b00d4ecab5430311747015feab553da04cfc26b7383033e6c5ec25","time":1798751969354918,"run":"r1","about":["227774476515e55332033ec2"],"effect":"once","cost":{"usd":10000000},"counts":{"held:all:all:usd":10000000,"alike:4d9c57b1c86a963d":1,"held:@r1:usd":10000000,"spent:@r1:tool_calls":1000000},"watchdog":"CONTINUE","fingerprint":"4d9c57b1c86a963d","config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', 'Vf-iKF_1hp0-lPubIvZZHyGggeu2NJnsxWEiLO4dHVs');
INSERT INTO counterfoil.entries VALUES (5, 1798751969478024, 4, 1, 1, 'action.dispatched', 'action:paid', 'w-696e55c7960e', '{"attempt":1,"time":1798751969457919,"deadline":1798751999457919,"grace":200000,"backoff":1001511,"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', '');
INSERT INTO counterfoil.entries VALUES (6, 1798751969495410, 5, 1, 1, 'action.succeeded', 'action:paid', 'w-696e55c7960e', '{"ended":1,"receipt":"re_1","time":1798751969491789,"origin":"attempt","counts":{"held:all:all:usd":-10000000,"held:@r1:usd":-10000000,"spent:all:all:usd":10000000,"spent:@r1:usd":10000000}}', 'OX9t6mA4XVpELMwE97UZZe_c5s24q7ee1ypMZgrHX7w');
INSERT INTO counterfoil.entries VALUES (7, 1798751969533469, 0, 1, 1, 'action.admitted', 'action:erased', 'client', '{"capability":"pay","digest":"5ce7c2b4a9bef0ecd8d5c48a7c6f2f00023089e0d96d3d95c318b2dd0d4d1509","time":1798751969518661,"run":"r1","about":["0d6404f788eb25e3e10f5962"],"effect":"once","cost":{"usd":10000000},"counts":{"held:all:all:usd":10000000,"alike:6beb70d83d7e8d44":1,"held:@r1:usd":10000000,"spent:@r1:tool_calls":1000000},"watchdog":"CONTINUE","fingerprint":"6beb70d83d7e8d44","config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', 'Z5yx06Z1ZfTwJ_P0AY8YCXkgOx8Vybj_CR72w7bNX1Y');
INSERT INTO counterfoil.entries VALUES (8, 1798751969555784, 7, 1, 1, 'action.dispatched', 'action:erased', 'w-696e55c7960e', '{"attempt":1,"time":1798751969543736,"deadline":1798751999543736,"grace":200000,"backoff":1158336,"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', '');
INSERT INTO counterfoil.entries VALUES (9, 1798751969589584, 8, 1, 1, 'action.succeeded', 'action:erased', 'w-696e55c7960e', '{"ended":1,"receipt":"re_1","time":1798751969577876,"origin":"attempt","counts":{"held:all:all:usd":-10000000,"held:@r1:usd":-10000000,"spent:all:all:usd":10000000,"spent:@r1:usd":10000000}}', 'DzplVZ_2qMoVLuHbueAZJXcWm6alp_4gkf5E_LgRrn0');
INSERT INTO counterfoil.entries VALUES (10, 1798751969622154, 0, 1, 1, 'action.admitted', 'action:amended', 'client', '{"capability":"pay","digest":"d97f24d69936fbae8c25d3b110bb7b4fa6b009f85cafff1a86e5761d17bf7030","time":1798751969616982,"run":"r1","about":["20331eaf1c7002e818bc5f2d"],"effect":"once","approval":true,"cost":{"usd":10000000},"counts":{"held:all:all:usd":10000000,"alike:ca359bf120b7e341":1,"held:@r1:usd":10000000,"spent:@r1:tool_calls":1000000},"watchdog":"CONTINUE","fingerprint":"ca359bf120b7e341","config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', '5oWhfZ0JE4UxkK4WnMX4Kye9abCKexJe11pWEEQtvSI');
INSERT INTO counterfoil.entries VALUES (11, 1798751969657207, 10, 1, 1, 'action.hold_changed', 'action:amended', 'ana', '{"counts":{"held:all:all:usd":-10000000,"held:@r1:usd":-10000000}}', '');
INSERT INTO counterfoil.entries VALUES (12, 1798751969657207, 11, 1, 1, 'action.amended', 'action:amended', 'ana', '{"via":"approve","capability":"pay","digest":"733cb90ddb5c4f055d3b773f034a396b8062605c8a2534c1fc44dda33b8d9a7a","time":1798751969649629,"run":"r1","about":["20331eaf1c7002e818bc5f2d"],"approval":true,"cost":{"usd":4000000},"counts":{"held:all:all:usd":4000000,"held:@r1:usd":4000000,"alike:6fd976ad90f33181":1},"fingerprint":"6fd976ad90f33181","config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', 'cERgTLLWdIlnGk6tcy4vXvUGnEA8FNmfQcm5HGkRfm8');
INSERT INTO counterfoil.entries VALUES (13, 1798751969657207, 12, 1, 1, 'action.approved', 'action:amended', 'ana', '{"digest":"733cb90ddb5c4f055d3b773f034a396b8062605c8a2534c1fc44dda33b8d9a7a","due":1798751969649629}', '');
INSERT INTO counterfoil.entries VALUES (14, 1798751969665465, 13, 1, 1, 'action.dispatched', 'action:amended', 'w-696e55c7960e', '{"attempt":1,"time":1798751969664501,"deadline":1798751999664501,"grace":200000,"backoff":1186761,"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', '');
INSERT INTO counterfoil.entries VALUES (15, 1798751969680549, 14, 1, 1, 'action.succeeded', 'action:amended', 'w-696e55c7960e', '{"ended":1,"receipt":"re_1","time":1798751969677202,"origin":"attempt","counts":{"held:all:all:usd":-4000000,"held:@r1:usd":-4000000,"spent:all:all:usd":4000000,"spent:@r1:usd":4000000}}', 'ZadZ521PHMd52Ngh29mtMDQBbgnA0OIEbyjzzxBKelg');
INSERT INTO counterfoil.entries VALUES (16, 1798751969711656, 0, 1, 1, 'action.admitted', 'action:failed', 'client', '{"capability":"pay","digest":"52cd83b692b9b7204356ad82eb8a5584be4629bb6819e33550ad2ac5b7a749c7","time":1798751969710172,"run":"r1","about":["8a4e90990649710f5017d1d5"],"effect":"once","cost":{"usd":10000000},"counts":{"held:all:all:usd":10000000,"alike:7b19c5fe9e37f90a":1,"held:@r1:usd":10000000,"spent:@r1:tool_calls":1000000},"watchdog":"CONTINUE","fingerprint":"7b19c5fe9e37f90a","config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', 'paRKVv2F521ny-4EBbMwkiRkvmJgbz_u8fILVeaS9NE');
INSERT INTO counterfoil.entries VALUES (17, 1798751969721581, 16, 1, 1, 'action.dispatched', 'action:failed', 'w-696e55c7960e', '{"attempt":1,"time":1798751969717072,"deadline":1798751999717072,"grace":200000,"backoff":817178,"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', '');
INSERT INTO counterfoil.entries VALUES (18, 1798751969738868, 17, 1, 1, 'action.failed', 'action:failed', 'w-696e55c7960e', '{"ended":1,"reason":"handler_failed","origin":"attempt","counts":{"held:all:all:usd":-10000000,"held:@r1:usd":-10000000},"lines":["all:all:usd","@r1:usd"]}', 'Ye1cGXzbUz1TjaKNH3BOUSTpe-ArRD4lrCvOS47wrNw');
INSERT INTO counterfoil.entries VALUES (19, 1798751969751726, 0, 1, 1, 'action.refused', 'action:refused', 'client', '{"capability":"undeclared","digest":"8da56651ff26f103e66fe75d1305d33b35dd056bfe005538762c5fe2264a9082","time":1798751969751052,"run":"r1","about":["e4e1384b1f8813dd261efdfc"],"reason":"capability_undeclared","watchdog":"CONTINUE","config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', '2lO6jI5y75yS6cy4UtUhJVVowrNd_42797gEOSkA1EI');
INSERT INTO counterfoil.entries VALUES (20, 1798751969760340, 0, 1, 1, 'webhook.received', 'webhook:pay:c595965270bb5351372ec83714e3cfac', 'source:pay', '{"source":"pay","provider":"stripe","event":"invoice.paid","time":1798751969758101,"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', '-0DLHy50xyCs6Ak0-eorbRktXPhuE7_GLw2RvxkxO50');
INSERT INTO counterfoil.entries VALUES (21, 1798751969760340, 20, 1, 1, 'webhook.forwarded', 'webhook:pay:c595965270bb5351372ec83714e3cfac', 'source:pay', '{"forwarded":["forward-7a6c2fc95c33646c0b2a03b5"]}', '');
INSERT INTO counterfoil.entries VALUES (22, 1798751969760340, 0, 1, 1, 'action.admitted', 'action:forward-7a6c2fc95c33646c0b2a03b5', 'source:pay', '{"capability":"forward.pay.billing","digest":"371dc80304884c0a2b9c6e1724fc9c2da6cca70e8309c763d97732d77f2e01aa","time":1798751969758101,"foregone":true,"effect":"idempotent","key_ttl":259200000000,"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', 'OoeeO0egTijc0K4Q2KvDJdI3jLTNMgS6v2Gc7RQdQzE');
INSERT INTO counterfoil.entries VALUES (23, 1798751969768815, 22, 1, 1, 'action.dispatched', 'action:forward-7a6c2fc95c33646c0b2a03b5', 'w-696e55c7960e', '{"attempt":1,"time":1798751969766261,"deadline":1798751999766261,"grace":200000,"backoff":8074,"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', '');
INSERT INTO counterfoil.entries VALUES (24, 1798751969794016, 23, 1, 1, 'action.succeeded', 'action:forward-7a6c2fc95c33646c0b2a03b5', 'w-696e55c7960e', '{"ended":1,"receipt":"cf-3c35d72cdf6ade2bba02796ee382d69f944e503a","origin":"attempt"}', 'Gp3pxQIf4-a3-92ZNNiG6-z221jh8UCHi-0PcFhP98I');
INSERT INTO counterfoil.entries VALUES (25, 1798751969813629, 9, 1, 1, 'body.erased', 'action:erased', 'dpo', '{"events":[7,9],"scope":"action","bodies":["Z5yx06Z1ZfTwJ_P0","DzplVZ_2qMoVLuHb"]}', '');
INSERT INTO counterfoil.entries VALUES (45, 1798751971238812, 0, 1, 1, 'action.admitted', 'action:queued', 'client', '{"capability":"pay","digest":"b4bc384d07e398f353bc4b5431f1a9dd441bad8d1b22473cfc5ef1e78b30637b","time":1798751971216320,"run":"r1","about":["bf675f1057257b24e0dc925a"],"effect":"once","cost":{"usd":10000000},"counts":{"held:all:all:usd":10000000,"alike:8c273622a5a63030":1,"held:@r1:usd":10000000,"spent:@r1:tool_calls":1000000},"watchdog":"CHECKPOINT_AND_STOP","fingerprint":"8c273622a5a63030","config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', 'qdu97I0CGwiZPDVHgLTTcVVrZmHqiNPYKg_m71vv1Hk');
INSERT INTO counterfoil.entries VALUES (26, 1798751970702718, 0, 1, 1, 'action.admitted', 'action:recent', 'client', '{"capability":"pay","digest":"d00e11487182202407a58df99d6b83555f3bdb9e35dda4044c079c4d5f7ec6f6","time":1798751970689848,"run":"r1","about":["cb140b6a0d848be897b41624"],"effect":"once","cost":{"usd":10000000},"counts":{"held:all:all:usd":10000000,"alike:34873edd826983fa":1,"held:@r1:usd":10000000,"spent:@r1:tool_calls":1000000},"watchdog":"CONTINUE","fingerprint":"34873edd826983fa","config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', 'w24g0njqoGEwZKrh4MRdKfRhil0OdDAgei6_fzdtyY4');
INSERT INTO counterfoil.entries VALUES (27, 1798751970714158, 26, 1, 1, 'action.dispatched', 'action:recent', 'w-696e55c7960e', '{"attempt":1,"time":1798751970709980,"deadline":1798752000709980,"grace":200000,"backoff":792349,"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', '');
INSERT INTO counterfoil.entries VALUES (28, 1798751970733221, 27, 1, 1, 'action.succeeded', 'action:recent', 'w-696e55c7960e', '{"ended":1,"receipt":"re_1","time":1798751970727312,"origin":"attempt","counts":{"held:all:all:usd":-10000000,"held:@r1:usd":-10000000,"spent:all:all:usd":10000000,"spent:@r1:usd":10000000}}', 'EhYGwbl5wl_DDkcI_3RODYykJAuPviQY06LX9-NU8Es');
INSERT INTO counterfoil.entries VALUES (29, 1798751970791936, 0, 1, 1, 'action.admitted', 'action:unknown', 'client', '{"capability":"pay","digest":"e58dd6b4ac0646936bfc3629584d624e3e048030f39b95322e5b7a05f1ea80a4","time":1798751970774713,"run":"r1","about":["7699df4f312546fe01f9aa7b"],"effect":"once","cost":{"usd":10000000},"counts":{"held:all:all:usd":10000000,"alike:cb91932a04b995ed":1,"held:@r1:usd":10000000,"spent:@r1:tool_calls":1000000},"watchdog":"CONTINUE","fingerprint":"cb91932a04b995ed","config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', 'VTw1J-s-1U821ifSNNh_dl-zgc7mF9MoyEI86TaMQy8');
INSERT INTO counterfoil.entries VALUES (30, 1798751970805096, 29, 1, 1, 'action.dispatched', 'action:unknown', 'w-696e55c7960e', '{"attempt":1,"time":1798751970800710,"deadline":1798752000800710,"grace":200000,"backoff":938880,"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', '');
INSERT INTO counterfoil.entries VALUES (31, 1798751970823656, 30, 1, 1, 'action.unknown', 'action:unknown', 'w-696e55c7960e', '{"ended":1,"reason":"handler_raised","time":1798751970818954,"doubts":[1]}', 'Wx5KIaAYd97dIuyAS8ze-KAV849cWBLZ7PJsH9_nnE4');
INSERT INTO counterfoil.entries VALUES (32, 1798751970823656, 0, 1, 1, 'circuit.failure_counted', 'circuit:pay', 'w-696e55c7960e', '{"failures":1}', '');
INSERT INTO counterfoil.entries VALUES (33, 1798751970850291, 0, 1, 1, 'action.admitted', 'action:pending', 'client', '{"capability":"pay","digest":"74530ae8470326364f596505d5f39e708d09aca8a676a5930b8389007df8a052","time":1798751970837970,"run":"r1","about":["9c20ee871342b6e02eefbfce"],"effect":"once","cost":{"usd":10000000},"counts":{"held:all:all:usd":10000000,"alike:b6cbbd79d089e8aa":1,"held:@r1:usd":10000000,"spent:@r1:tool_calls":1000000},"watchdog":"CONTINUE","fingerprint":"b6cbbd79d089e8aa","config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', '-H0m6zks1ZcZgGMWG4BXb95bW4zFR6FGE13DicK5668');
INSERT INTO counterfoil.entries VALUES (34, 1798751970859916, 33, 1, 1, 'action.dispatched', 'action:pending', 'w-696e55c7960e', '{"attempt":1,"time":1798751970854935,"deadline":1798752000854935,"grace":200000,"backoff":1086819,"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', '');
INSERT INTO counterfoil.entries VALUES (35, 1798751970872862, 34, 1, 1, 'action.pending', 'action:pending', 'w-696e55c7960e', '{"ended":1,"receipt":"re_2","time":1798751970870124}', '');
INSERT INTO counterfoil.entries VALUES (36, 1798751970872862, 32, 1, 1, 'circuit.closed', 'circuit:pay', 'w-696e55c7960e', '{}', '');
INSERT INTO counterfoil.entries VALUES (37, 1798751970902782, 0, 1, 1, 'action.admitted', 'action:first-in-line', 'client', '{"capability":"sync","digest":"7a5f67050a1f7ed216dc42861dd900599b999570d66f675a6467619b80483bcc","time":1798751970894842,"run":"r1","about":["282382c6f424ea52606cfd37"],"line":"e9386c78f51666b136bf703b","place":1798751970894842,"pace":"*","effect":"once","approval":true,"cost":{"usd":10000000},"counts":{"held:all:all:usd":10000000,"alike:f4ddb30ad5006668":1,"held:@r1:usd":10000000,"spent:@r1:tool_calls":1000000},"watchdog":"CONTINUE","fingerprint":"f4ddb30ad5006668","config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', 'pN48LYQ0SoYZ1JfnwAXgguNC6uaXUjNgC2dIOHXJw5M');
INSERT INTO counterfoil.entries VALUES (38, 1798751970919661, 0, 1, 1, 'action.admitted', 'action:second-in-line', 'client', '{"capability":"sync","digest":"7935b484786c3ecb183797c68fd512bd87425755aa4fb63940b8e73cfc1cabcc","time":1798751970907095,"run":"r1","about":["38ab2e309706f3627d56cba3"],"line":"e9386c78f51666b136bf703b","place":1798751970907095,"behind":true,"pace":"*","effect":"once","cost":{"usd":10000000},"counts":{"held:all:all:usd":10000000,"alike:dd3ae38898e3c2d2":1,"held:@r1:usd":10000000,"spent:@r1:tool_calls":1000000},"watchdog":"CONTINUE","fingerprint":"dd3ae38898e3c2d2","config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', '9mXAPBBecmaZRIcfx6hngfE1LL1xLBQvh0k3q01KNLs');
INSERT INTO counterfoil.entries VALUES (39, 1798751970934998, 0, 1, 1, 'action.admitted', 'action:follows', 'client', '{"capability":"pay","digest":"bc84506dd27b30112b9c48b35ec5a11955ddedac232a46b6b10b44e6afbd77b5","time":1798751970925982,"run":"r1","about":["37b8899d264bbdabc95d2a0d"],"after":["unknown"],"waits_for":["unknown"],"not_before":1798751970926982,"effect":"once","cost":{"usd":10000000},"counts":{"held:all:all:usd":10000000,"alike:b7ae006173179f3e":1,"held:@r1:usd":10000000,"spent:@r1:tool_calls":1000000},"watchdog":"CONTINUE","fingerprint":"b7ae006173179f3e","config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', 'HvPODe0RTIyw91lz9iK0sxea1ldUzrmDfACxCuFx35M');
INSERT INTO counterfoil.entries VALUES (40, 1798751970934998, 31, 1, 1, 'action.awaited', 'action:unknown', 'client', '{}', '');
INSERT INTO counterfoil.entries VALUES (41, 1798751970939428, 0, 1, 1, 'pause.started', 'pause:all', 'ana', '{"id":"46d70764b7b63ee8","time":1798751970938801,"capability":"forward.pay.billing"}', '');
INSERT INTO counterfoil.entries VALUES (42, 1798751970948855, 0, 1, 1, 'webhook.received', 'webhook:pay:2b2fa70737296bab22c074d0d2c209f9', 'source:pay', '{"source":"pay","provider":"stripe","event":"invoice.paid","time":1798751970945789,"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', '6VXoV_yloytjNih9Cf9JjAvpDsoFTasPtLisyqY8Rzs');
INSERT INTO counterfoil.entries VALUES (43, 1798751970948855, 42, 1, 1, 'webhook.forwarded', 'webhook:pay:2b2fa70737296bab22c074d0d2c209f9', 'source:pay', '{"forwarded":["forward-81cc1bbf559e824f1e28204c"]}', '');
INSERT INTO counterfoil.entries VALUES (44, 1798751970948855, 0, 1, 1, 'action.admitted', 'action:forward-81cc1bbf559e824f1e28204c', 'source:pay', '{"capability":"forward.pay.billing","digest":"32e7d46bb39f59fdb6a19d2bbbf9f9aa0ecb6c6a5d33a1f011e36588263bf066","time":1798751970945789,"foregone":true,"effect":"idempotent","key_ttl":259200000000,"config":"7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6"}', '_COr1obK3oRpbIepkiLklPrWjKHErZi_uF0NEV8DZjE');
INSERT INTO counterfoil.fields VALUES (1, '+alike:4d9c57b1c86a963d', '0 1', 0);
INSERT INTO counterfoil.fields VALUES (1, 'action:paid', '6 ["pay","succeeded","099ad02590b00d4ecab5430311747015feab553da04cfc26b7383033e6c5ec25","Vf-iKF_1hp0-lPub","client",1798751969354918,"r1","","OX9t6mA4XVpELMwE","once",0,0,{},{},"",0,0,1,0,0,0,"",0,1001511,0,[],0,0,"re_1","attempt",0,["227774476515e55332033ec2"],"CONTINUE","4d9c57b1c86a963d",1798751969491789,"",""]', 0);
INSERT INTO counterfoil.fields VALUES (1, 'config:current', '2 ["7639b4af4c64937bf70f4a6cfd3e53c8f43ba81cca205914bdf163c8ec58b7f6","N_qCKwUTLHuRCsPP",1798751969386771]', 1);
INSERT INTO counterfoil.fields VALUES (1, 'history:current', '1 ["56dd96635fc04dde9f391e3f4a6c01a8"]', 1);
INSERT INTO counterfoil.fields VALUES (1, 'run:r1', '3 [1798751969354918,{},"",0,0,""]', 0);
INSERT INTO counterfoil.fields VALUES (1, '+alike:6beb70d83d7e8d44', '0 1', 0);
INSERT INTO counterfoil.fields VALUES (1, '+alike:6fd976ad90f33181', '0 1', 0);
INSERT INTO counterfoil.fields VALUES (1, '+alike:7b19c5fe9e37f90a', '0 1', 0);
INSERT INTO counterfoil.fields VALUES (1, '+alike:ca359bf120b7e341', '0 1', 0);
INSERT INTO counterfoil.fields VALUES (1, 'action:amended', '15 ["pay","succeeded","733cb90ddb5c4f055d3b773f034a396b8062605c8a2534c1fc44dda33b8d9a7a","cERgTLLWdIlnGk6t","client",1798751969616982,"r1","","ZadZ521PHMd52Ngh","once",0,0,{},{},"ana",0,0,1,0,0,0,"",0,1186761,0,[],0,0,"re_1","attempt",0,["20331eaf1c7002e818bc5f2d"],"CONTINUE","6fd976ad90f33181",1798751969677202,"","",0,0,0,[],[],0,"",0,0,"","",0,0,"",[],0,["ana"],1798751969649629,[],["5oWhfZ0JE4UxkK4W"],["ca359bf120b7e341"],0,{},[]]', 0);
INSERT INTO counterfoil.fields VALUES (1, 'action:erased', '25 ["pay","succeeded","5ce7c2b4a9bef0ecd8d5c48a7c6f2f00023089e0d96d3d95c318b2dd0d4d1509","Z5yx06Z1ZfTwJ_P0","client",1798751969518661,"r1","","DzplVZ_2qMoVLuHb","once",0,0,{},{},"",0,0,1,0,0,0,"",0,1158336,0,[],0,0,"re_1","attempt",0,["0d6404f788eb25e3e10f5962"],"CONTINUE","6beb70d83d7e8d44",1798751969577876,"",""]', 0);
INSERT INTO counterfoil.fields VALUES (1, 'action:failed', '18 ["pay","failed","52cd83b692b9b7204356ad82eb8a5584be4629bb6819e33550ad2ac5b7a749c7","paRKVv2F521ny-4E","client",1798751969710172,"r1","handler_failed","Ye1cGXzbUz1TjaKN","once",0,0,{"usd":10000000},{"all:all:usd":0,"@r1:usd":0},"",0,0,1,0,1798751969717072,1798751969717072,"",1798751999917072,817178,0,[],0,0,"","attempt",0,["8a4e90990649710f5017d1d5"],"CONTINUE","7b19c5fe9e37f90a",0,"",""]', 0);
INSERT INTO counterfoil.fields VALUES (1, 'action:forward-7a6c2fc95c33646c0b2a03b5', '24 ["forward.pay.billing","succeeded","371dc80304884c0a2b9c6e1724fc9c2da6cca70e8309c763d97732d77f2e01aa","OoeeO0egTijc0K4Q","source:pay",1798751969758101,"","","Gp3pxQIf4-a3-92Z","idempotent",259200000000,0,{},{},"",0,0,1,0,0,0,"",0,8074,0,[],0,0,"cf-3c35d72cdf6ade2bba02796ee382d69f944e503a","attempt",0,[],"","",0,"",""]', 0);
INSERT INTO counterfoil.fields VALUES (1, 'action:refused', '19 ["undeclared","refused","8da56651ff26f103e66fe75d1305d33b35dd056bfe005538762c5fe2264a9082","2lO6jI5y75yS6cy4","client",1798751969751052,"r1","capability_undeclared","","once",0,0,{},{},"",0,0,0,0,0,0,"",0,-1,0,[],0,0,"","",0,["e4e1384b1f8813dd261efdfc"],"CONTINUE","",0,"",""]', 0);
INSERT INTO counterfoil.fields VALUES (1, 'webhook:pay:c595965270bb5351372ec83714e3cfac', '21 [1798751969758101,0,[],1]', 0);
INSERT INTO counterfoil.fields VALUES (1, '+alike:34873edd826983fa', '0 1', 0);
INSERT INTO counterfoil.fields VALUES (1, '+spent:@r1:usd', '0 34000000', 0);
INSERT INTO counterfoil.fields VALUES (1, '+spent:all:all:usd', '0 34000000', 1);
INSERT INTO counterfoil.fields VALUES (1, '@:+spent:@r1:usd 000000000', '0 34000000', 0);
INSERT INTO counterfoil.fields VALUES (1, '@:+spent:all:all:usd 000000000', '0 34000000', 0);
INSERT INTO counterfoil.fields VALUES (1, 'action:recent', '28 ["pay","succeeded","d00e11487182202407a58df99d6b83555f3bdb9e35dda4044c079c4d5f7ec6f6","w24g0njqoGEwZKrh","client",1798751970689848,"r1","","EhYGwbl5wl_DDkcI","once",0,0,{},{},"",0,0,1,0,0,0,"",0,792349,0,[],0,0,"re_1","attempt",0,["cb140b6a0d848be897b41624"],"CONTINUE","34873edd826983fa",1798751970727312,"",""]', 0);
INSERT INTO counterfoil.fields VALUES (1, '+alike:b6cbbd79d089e8aa', '0 1', 0);
INSERT INTO counterfoil.fields VALUES (1, '+alike:b7ae006173179f3e', '0 1', 0);
INSERT INTO counterfoil.fields VALUES (1, '+alike:cb91932a04b995ed', '0 1', 0);
INSERT INTO counterfoil.fields VALUES (1, '+alike:dd3ae38898e3c2d2', '0 1', 0);
INSERT INTO counterfoil.fields VALUES (1, '+alike:f4ddb30ad5006668', '0 1', 0);
INSERT INTO counterfoil.fields VALUES (1, 'action:first-in-line', '37 ["sync","awaiting_approval","7a5f67050a1f7ed216dc42861dd900599b999570d66f675a6467619b80483bcc","pN48LYQ0SoYZ1Jfn","client",1798751970894842,"r1","","","once",0,0,{"usd":10000000},{"all:all:usd":10000000,"@r1:usd":10000000},"",0,0,0,0,0,0,"",0,-1,0,[],0,0,"","",0,["282382c6f424ea52606cfd37"],"CONTINUE","f4ddb30ad5006668",0,"","",0,0,0,[],[],0,"e9386c78f51666b136bf703b",1798751970894842,0,"*","",0,0,"",[],0,[],0,[],[],[],0,{},[]]', 1);
INSERT INTO counterfoil.fields VALUES (1, 'action:follows', '39 ["pay","queued","bc84506dd27b30112b9c48b35ec5a11955ddedac232a46b6b10b44e6afbd77b5","HvPODe0RTIyw91lz","client",1798751970925982,"r1","","","once",0,0,{"usd":10000000},{"all:all:usd":10000000,"@r1:usd":10000000},"",0,1798751970926982,0,0,0,0,"",0,-1,0,[],0,0,"","",0,["37b8899d264bbdabc95d2a0d"],"CONTINUE","b7ae006173179f3e",0,"","",0,0,1798751970926982,["unknown"],["unknown"],0,"",0,0,"","",0,0,"",[],0,[],0,[],[],[],0,{},[]]', 1);
INSERT INTO counterfoil.fields VALUES (1, 'action:forward-81cc1bbf559e824f1e28204c', '44 ["forward.pay.billing","queued","32e7d46bb39f59fdb6a19d2bbbf9f9aa0ecb6c6a5d33a1f011e36588263bf066","_COr1obK3oRpbIep","source:pay",1798751970945789,"","","","idempotent",259200000000,0,{},{},"",0,1798751970945789,0,0,0,0,"",0,-1,0,[],0,0,"","",0,[],"","",0,"",""]', 1);
INSERT INTO counterfoil.fields VALUES (1, '+alike:8c273622a5a63030', '0 1', 0);
INSERT INTO counterfoil.fields VALUES (1, '+held:@r1:usd', '0 60000000', 0);
INSERT INTO counterfoil.fields VALUES (1, '+held:all:all:usd', '0 60000000', 1);
INSERT INTO counterfoil.fields VALUES (1, '+spent:@r1:tool_calls', '0 11000000', 0);
INSERT INTO counterfoil.fields VALUES (1, '@:+held:@r1:usd 000000000', '0 60000000', 0);
INSERT INTO counterfoil.fields VALUES (1, '@:+held:all:all:usd 000000000', '0 60000000', 0);
INSERT INTO counterfoil.fields VALUES (1, '@:+spent:@r1:tool_calls 000000000', '0 11000000', 0);
INSERT INTO counterfoil.fields VALUES (1, 'action:queued', '45 ["pay","queued","b4bc384d07e398f353bc4b5431f1a9dd441bad8d1b22473cfc5ef1e78b30637b","qdu97I0CGwiZPDVH","client",1798751971216320,"r1","","","once",0,0,{"usd":10000000},{"all:all:usd":10000000,"@r1:usd":10000000},"",0,1798751971216320,0,0,0,0,"",0,-1,0,[],0,0,"","",0,["bf675f1057257b24e0dc925a"],"CHECKPOINT_AND_STOP","8c273622a5a63030",0,"",""]', 1);
INSERT INTO counterfoil.fields VALUES (1, 'action:pending', '35 ["pay","running","74530ae8470326364f596505d5f39e708d09aca8a676a5930b8389007df8a052","-H0m6zks1ZcZgGMW","client",1798751970837970,"r1","","","once",0,0,{"usd":10000000},{"all:all:usd":10000000,"@r1:usd":10000000},"",0,0,1,0,1798751970854935,1798751970854935,"",1798752001054935,1086819,0,[],1798751970870124,0,"re_2","",0,["9c20ee871342b6e02eefbfce"],"CONTINUE","b6cbbd79d089e8aa",0,"",""]', 1);
INSERT INTO counterfoil.fields VALUES (1, 'action:second-in-line', '38 ["sync","queued","7935b484786c3ecb183797c68fd512bd87425755aa4fb63940b8e73cfc1cabcc","9mXAPBBecmaZRIcf","client",1798751970907095,"r1","","","once",0,0,{"usd":10000000},{"all:all:usd":10000000,"@r1:usd":10000000},"",0,1798751970907095,0,0,0,0,"",0,-1,0,[],0,0,"","",0,["38ab2e309706f3627d56cba3"],"CONTINUE","dd3ae38898e3c2d2",0,"","",0,0,0,[],[],0,"e9386c78f51666b136bf703b",1798751970907095,1,"*","",0,0,"",[],0,[],0,[],[],[],0,{},[]]', 1);
INSERT INTO counterfoil.fields VALUES (1, 'action:unknown', '40 ["pay","unknown","e58dd6b4ac0646936bfc3629584d624e3e048030f39b95322e5b7a05f1ea80a4","VTw1J-s-1U821ifS","client",1798751970774713,"r1","handler_raised","Wx5KIaAYd97dIuyA","once",0,0,{"usd":10000000},{"all:all:usd":10000000,"@r1:usd":10000000},"",0,0,1,0,1798751970800710,1798751970800710,"",1798752001000710,938880,0,[1],1798751970818954,0,"","",0,["7699df4f312546fe01f9aa7b"],"CONTINUE","cb91932a04b995ed",0,"","",0,0,0,[],[],1,"",0,0,"","",0,0,"",[],0,[],0,[],[],[],0,{},[]]', 1);
INSERT INTO counterfoil.fields VALUES (1, 'circuit:pay', '36 ["CLOSED",0,0,""]', 1);
INSERT INTO counterfoil.fields VALUES (1, 'pause:all', '41 [{"46d70764b7b63ee8":["forward.pay.billing","","ana",1798751970938801,""]},[]]', 1);
INSERT INTO counterfoil.fields VALUES (1, 'webhook:pay:2b2fa70737296bab22c074d0d2c209f9', '43 [1798751970945789,0,[],1]', 0);
INSERT INTO counterfoil.history VALUES ('56dd96635fc04dde9f391e3f4a6c01a8', 1, 1);
INSERT INTO counterfoil.members VALUES (1, 'about:227774476515e55332033ec2 0663f4942c24a6 action:paid');
INSERT INTO counterfoil.members VALUES (1, 'alike:4d9c57b1c86a963d 0663f4942c24a6 paid');
INSERT INTO counterfoil.members VALUES (1, 'proof:r1 0663f4942e3b4d paid');
INSERT INTO counterfoil.members VALUES (1, 'r:r1 0663f4942c24a6 paid');
INSERT INTO counterfoil.members VALUES (1, 'c:pay 0663f4942c24a6 paid');
INSERT INTO counterfoil.members VALUES (1, 'runs: 0663f4942c24a6 r1');
INSERT INTO counterfoil.members VALUES (1, 's:succeeded 0663f4942c24a6 paid');
INSERT INTO counterfoil.members VALUES (1, 'about:0d6404f788eb25e3e10f5962 0663f4942ea445 action:erased');
INSERT INTO counterfoil.members VALUES (1, 'about:20331eaf1c7002e818bc5f2d 0663f494302456 action:amended');
INSERT INTO counterfoil.members VALUES (1, 'about:8a4e90990649710f5017d1d5 0663f49431905c action:failed');
INSERT INTO counterfoil.members VALUES (1, 'about:e4e1384b1f8813dd261efdfc 0663f49432300c action:refused');
INSERT INTO counterfoil.members VALUES (1, 'alike:6beb70d83d7e8d44 0663f4942ea445 erased');
INSERT INTO counterfoil.members VALUES (1, 'alike:6fd976ad90f33181 0663f494302456 amended');
INSERT INTO counterfoil.members VALUES (1, 'alike:7b19c5fe9e37f90a 0663f49431905c failed');
INSERT INTO counterfoil.members VALUES (1, 'alike:ca359bf120b7e341 0663f494302456 amended');
INSERT INTO counterfoil.members VALUES (1, 'proof:r1 0663f4942f8b94 erased');
INSERT INTO counterfoil.members VALUES (1, 'proof:r1 0663f494310f92 amended');
INSERT INTO counterfoil.members VALUES (1, 'r:r1 0663f4942ea445 erased');
INSERT INTO counterfoil.members VALUES (1, 'r:r1 0663f494302456 amended');
INSERT INTO counterfoil.members VALUES (1, 'r:r1 0663f49431905c failed');
INSERT INTO counterfoil.members VALUES (1, 'r:r1 0663f49432300c refused');
INSERT INTO counterfoil.members VALUES (1, 'reason:capability_undeclared 0663f49432300c refused');
INSERT INTO counterfoil.members VALUES (1, 'reason:handler_failed 0663f49431905c failed');
INSERT INTO counterfoil.members VALUES (1, 'amended: 0663f494302456 amended');
INSERT INTO counterfoil.members VALUES (1, 'c:forward.pay.billing 0663f494324b95 forward-7a6c2fc95c33646c0b2a03b5');
INSERT INTO counterfoil.members VALUES (1, 'c:pay 0663f4942ea445 erased');
INSERT INTO counterfoil.members VALUES (1, 'c:pay 0663f494302456 amended');
INSERT INTO counterfoil.members VALUES (1, 'c:pay 0663f49431905c failed');
INSERT INTO counterfoil.members VALUES (1, 'c:undeclared 0663f49432300c refused');
INSERT INTO counterfoil.members VALUES (1, 's:failed 0663f49431905c failed');
INSERT INTO counterfoil.members VALUES (1, 's:refused 0663f49432300c refused');
INSERT INTO counterfoil.members VALUES (1, 's:succeeded 0663f4942ea445 erased');
INSERT INTO counterfoil.members VALUES (1, 's:succeeded 0663f494302456 amended');
INSERT INTO counterfoil.members VALUES (1, 's:succeeded 0663f494324b95 forward-7a6c2fc95c33646c0b2a03b5');
INSERT INTO counterfoil.members VALUES (1, 'webhooks: 0663f494325454 \364\217\277\27700000000000014');
INSERT INTO counterfoil.members VALUES (1, 'webhooks:pay 0663f494325454 \364\217\277\27700000000000014');
INSERT INTO counterfoil.members VALUES (1, 'about:cb140b6a0d848be897b41624 0663f494408338 action:recent');
INSERT INTO counterfoil.members VALUES (1, 'alike:34873edd826983fa 0663f494408338 recent');
INSERT INTO counterfoil.members VALUES (1, 'proof:r1 0663f494411590 recent');
INSERT INTO counterfoil.members VALUES (1, 'r:r1 0663f494408338 recent');
INSERT INTO counterfoil.members VALUES (1, 'c:pay 0663f494408338 recent');
INSERT INTO counterfoil.members VALUES (1, 's:succeeded 0663f494408338 recent');
INSERT INTO counterfoil.members VALUES (1, 'about:282382c6f424ea52606cfd37 0663f49443a3fa action:first-in-line');
INSERT INTO counterfoil.members VALUES (1, 'about:37b8899d264bbdabc95d2a0d 0663f494441d9e action:follows');
INSERT INTO counterfoil.members VALUES (1, 'about:38ab2e309706f3627d56cba3 0663f49443d3d7 action:second-in-line');
INSERT INTO counterfoil.members VALUES (1, 'about:7699df4f312546fe01f9aa7b 0663f49441ceb9 action:unknown');
INSERT INTO counterfoil.members VALUES (1, 'about:9c20ee871342b6e02eefbfce 0663f49442c5d2 action:pending');
INSERT INTO counterfoil.members VALUES (1, 'alike:b6cbbd79d089e8aa 0663f49442c5d2 pending');
INSERT INTO counterfoil.members VALUES (1, 'alike:b7ae006173179f3e 0663f494441d9e follows');
INSERT INTO counterfoil.members VALUES (1, 'alike:cb91932a04b995ed 0663f49441ceb9 unknown');
INSERT INTO counterfoil.members VALUES (1, 'alike:dd3ae38898e3c2d2 0663f49443d3d7 second-in-line');
INSERT INTO counterfoil.members VALUES (1, 'alike:f4ddb30ad5006668 0663f49443a3fa first-in-line');
INSERT INTO counterfoil.members VALUES (1, 'r:r1 0663f49441ceb9 unknown');
INSERT INTO counterfoil.members VALUES (1, 'r:r1 0663f49442c5d2 pending');
INSERT INTO counterfoil.members VALUES (1, 'r:r1 0663f49443a3fa first-in-line');
INSERT INTO counterfoil.members VALUES (1, 'r:r1 0663f49443d3d7 second-in-line');
INSERT INTO counterfoil.members VALUES (1, 'r:r1 0663f494441d9e follows');
INSERT INTO counterfoil.members VALUES (1, 'reason:handler_raised 0663f49441ceb9 unknown');
INSERT INTO counterfoil.members VALUES (1, 'c:forward.pay.billing 0663f494446afd forward-81cc1bbf559e824f1e28204c');
INSERT INTO counterfoil.members VALUES (1, 'c:pay 0663f49441ceb9 unknown');
INSERT INTO counterfoil.members VALUES (1, 'c:pay 0663f49442c5d2 pending');
INSERT INTO counterfoil.members VALUES (1, 'c:pay 0663f494441d9e follows');
INSERT INTO counterfoil.members VALUES (1, 'c:sync 0663f49443a3fa first-in-line');
INSERT INTO counterfoil.members VALUES (1, 'c:sync 0663f49443d3d7 second-in-line');
INSERT INTO counterfoil.members VALUES (1, 's:awaiting_approval 0663f49443a3fa first-in-line');
INSERT INTO counterfoil.members VALUES (1, 's:queued 0663f49443d3d7 second-in-line');
INSERT INTO counterfoil.members VALUES (1, 's:queued 0663f494441d9e follows');
INSERT INTO counterfoil.members VALUES (1, 's:queued 0663f494446afd forward-81cc1bbf559e824f1e28204c');
INSERT INTO counterfoil.members VALUES (1, 's:running 0663f49442c5d2 pending');
INSERT INTO counterfoil.members VALUES (1, 's:unknown 0663f49441ceb9 unknown');
INSERT INTO counterfoil.members VALUES (1, 'webhooks: 0663f4944476f7 \364\217\277\2770000000000002a');
INSERT INTO counterfoil.members VALUES (1, 'webhooks:pay 0663f4944476f7 \364\217\277\2770000000000002a');
INSERT INTO counterfoil.members VALUES (1, 'about:bf675f1057257b24e0dc925a 0663f494488bc0 action:queued');
INSERT INTO counterfoil.members VALUES (1, 'alike:8c273622a5a63030 0663f494488bc0 queued');
INSERT INTO counterfoil.members VALUES (1, 'r:r1 0663f494488bc0 queued');
INSERT INTO counterfoil.members VALUES (1, 'c:pay 0663f494488bc0 queued');
INSERT INTO counterfoil.members VALUES (1, 's:queued 0663f494488bc0 queued');
INSERT INTO counterfoil.seals VALUES (1, 0, '{"size":6,"note":"counterfoil/default/73e7d1c24cfb0749b751c5f083777ff9\\n6\\nMCtt4nTZTfJgcobVSl8XJrbK6okPecdzuplztvKlXN4=\\n\\n\342\200\224 counterfoil Ib9IQkGuSJNXdG5jeomOMxJfheUn6UA8yzrtWQ1d9wBvSVUGQ4QbdJv+tJQPHqBR3kyJ7ncVVpv+avP9QyUJLtJJUgU=\\n","key":"counterfoil+21bf4842+ATu/RAwUBS8ZF4Uo/vkDkr2b4iWEXCmuvHpaIUbcdP2D","marks":"4hGRMclBZq5fHDdUT7vnPcLwsD4CdWiJ"}');
INSERT INTO counterfoil.seals VALUES (1, 1, '{"size":25,"note":"counterfoil/default/73e7d1c24cfb0749b751c5f083777ff9\\n25\\nXlavHD5pTY43elPwTFXgnZv31eKHm6EyRUd2VsAX88o=\\n\\n\342\200\224 counterfoil Ib9IQg/vCEeZYdatU9zqZtSBJapsPSXh7pmS5T9KUaMLgsYnLV+H29ypPDUwovT0mKERC4q0pkIgpo5n/fvwTdCtaQc=\\n","key":"counterfoil+21bf4842+ATu/RAwUBS8ZF4Uo/vkDkr2b4iWEXCmuvHpaIUbcdP2D","marks":"n6TjCdt6kn1pdMJH9SNKeJZ2reThlOimJgDwW9fjVGBZZgLkxokae5H7CM7yi4NvJtAZL2ijqq3B6ULc+kWzrSMc23zHVcOFIiKYuA=="}');
INSERT INTO counterfoil.seals VALUES (1, 2, '{"size":44,"note":"counterfoil/default/73e7d1c24cfb0749b751c5f083777ff9\\n44\\nAakX7edJ02AjE2mYFn2MsRDUVciezUqIgI3iv5nO1gg=\\n\\n\342\200\224 counterfoil Ib9IQnSUN+o8nOpQIjzXFPUmXiCaAsBhzjXPBdbII/QIo3q6lvWCqH3UhBvm/MNAF6p9mTRI6ysgOCuXl3b3YBCrsws=\\n","key":"counterfoil+21bf4842+ATu/RAwUBS8ZF4Uo/vkDkr2b4iWEXCmuvHpaIUbcdP2D","marks":"DVvEN2K618GcRG0IlK20+eHegtB3nW9s8QoO0y+El9m7CQMrtqzwXjyi0RJSyxngO+0aGIWk8tBdd8WqzGbW4+fRFXdflaeoZW1LDg=="}');
INSERT INTO counterfoil.seals VALUES (1, 3, '{"size":45,"note":"counterfoil/default/73e7d1c24cfb0749b751c5f083777ff9\\n45\\nTYXqf/2567sCtT0265RL0WGbqk3lunOeZbBnQXbU5wg=\\n\\n\342\200\224 counterfoil Ib9IQhJNSjNleEmONibS06jA3V0PSL8iRS1bhO0auRTbKo7llcM4v74LeqFIdHPLjnGP/zc/QIhnZYpT1imDrMUJiQ8=\\n","key":"counterfoil+21bf4842+ATu/RAwUBS8ZF4Uo/vkDkr2b4iWEXCmuvHpaIUbcdP2D","marks":"XBhK8A=="}');
INSERT INTO counterfoil.tallies VALUES (1, 5, 'runs: 0663f', 1);
INSERT INTO counterfoil.tallies VALUES (1, 7, 'runs: 0663f49', 1);
INSERT INTO counterfoil.tallies VALUES (1, 5, 'amended: 0663f', 1);
INSERT INTO counterfoil.tallies VALUES (1, 5, 'c:undeclared 0663f', 1);
INSERT INTO counterfoil.tallies VALUES (1, 5, 's:failed 0663f', 1);
INSERT INTO counterfoil.tallies VALUES (1, 5, 's:refused 0663f', 1);
INSERT INTO counterfoil.tallies VALUES (1, 7, 'amended: 0663f49', 1);
INSERT INTO counterfoil.tallies VALUES (1, 7, 'c:undeclared 0663f49', 1);
INSERT INTO counterfoil.tallies VALUES (1, 7, 's:failed 0663f49', 1);
INSERT INTO counterfoil.tallies VALUES (1, 7, 's:refused 0663f49', 1);
INSERT INTO counterfoil.tallies VALUES (1, 5, 's:succeeded 0663f', 5);
INSERT INTO counterfoil.tallies VALUES (1, 7, 's:succeeded 0663f49', 5);
INSERT INTO counterfoil.tallies VALUES (1, 5, 'c:forward.pay.billing 0663f', 2);
INSERT INTO counterfoil.tallies VALUES (1, 5, 'c:sync 0663f', 2);
INSERT INTO counterfoil.tallies VALUES (1, 5, 's:awaiting_approval 0663f', 1);
INSERT INTO counterfoil.tallies VALUES (1, 5, 's:running 0663f', 1);
INSERT INTO counterfoil.tallies VALUES (1, 5, 's:unknown 0663f', 1);
INSERT INTO counterfoil.tallies VALUES (1, 5, 'webhooks: 0663f', 2);
INSERT INTO counterfoil.tallies VALUES (1, 5, 'webhooks:pay 0663f', 2);
INSERT INTO counterfoil.tallies VALUES (1, 7, 'c:forward.pay.billing 0663f49', 2);
INSERT INTO counterfoil.tallies VALUES (1, 7, 'c:sync 0663f49', 2);
INSERT INTO counterfoil.tallies VALUES (1, 7, 's:awaiting_approval 0663f49', 1);
INSERT INTO counterfoil.tallies VALUES (1, 7, 's:running 0663f49', 1);
INSERT INTO counterfoil.tallies VALUES (1, 7, 's:unknown 0663f49', 1);
INSERT INTO counterfoil.tallies VALUES (1, 7, 'webhooks: 0663f49', 2);
INSERT INTO counterfoil.tallies VALUES (1, 7, 'webhooks:pay 0663f49', 2);
INSERT INTO counterfoil.tallies VALUES (1, 5, 'c:pay 0663f', 9);
INSERT INTO counterfoil.tallies VALUES (1, 5, 's:queued 0663f', 4);
INSERT INTO counterfoil.tallies VALUES (1, 7, 'c:pay 0663f49', 9);
INSERT INTO counterfoil.tallies VALUES (1, 7, 's:queued 0663f49', 4);
INSERT INTO counterfoil.tenants VALUES ('default', 1, 1, 45, 1798751971238812, 4, 0, 3, '\354\2616e!@1~\2568\320$\304\340\2458+\256"\205\306-\273I7\210\3507\357[\272\354', 28);
INSERT INTO counterfoil.texts VALUES (1099511627780, 1798751969354918, 0, 2, 'paid', '', 'paid\012r1\012pay\01210\012zo\303\253\012memo of paid');
INSERT INTO counterfoil.texts VALUES (1099511627782, 1798751969354918, 0, 2, 'paid', '', 're_1\012pay\01210\012zo\303\253\012memo of paid');
INSERT INTO counterfoil.texts VALUES (1099511627783, 1798751969518661, 0, 2, 'erased', '', 'erased\012r1');
INSERT INTO counterfoil.texts VALUES (1099511627785, 1798751969518661, 0, 2, 'erased', '', 're_1');
INSERT INTO counterfoil.texts VALUES (1099511627786, 1798751969616982, 0, 2, 'amended', '', 'amended\012r1\012ask\01210\012zo\303\253\012memo of amended');
INSERT INTO counterfoil.texts VALUES (1099511627788, 1798751969616982, 0, 2, 'amended', '', 'ask\0124\012zo\303\253\012memo of amended');
INSERT INTO counterfoil.texts VALUES (1099511627791, 1798751969616982, 0, 2, 'amended', '', 're_1\012ask\0124\012zo\303\253\012memo of amended');
INSERT INTO counterfoil.texts VALUES (1099511627792, 1798751969710172, 0, 2, 'failed', '', 'failed\012r1\012fail\01210\012zo\303\253\012memo of failed');
INSERT INTO counterfoil.texts VALUES (1099511627795, 1798751969751052, 0, 2, 'refused', '', 'refused\012r1\012pay\01210\012zo\303\253\012memo of refused');
INSERT INTO counterfoil.texts VALUES (1099511627796, 1798751969760340, 0, 3, '\364\217\277\27700000000000014', '', 'pay:c595965270bb5351372ec83714e3cfac\012evt_1\012invoice.paid');
INSERT INTO counterfoil.texts VALUES (1099511627798, 1798751969758101, 0, 2, 'forward-7a6c2fc95c33646c0b2a03b5', '', 'forward-7a6c2fc95c33646c0b2a03b5\012pay:c595965270bb5351372ec83714e3cfac\012invoice.paid');
INSERT INTO counterfoil.texts VALUES (1099511627800, 1798751969758101, 0, 2, 'forward-7a6c2fc95c33646c0b2a03b5', '', 'cf-3c35d72cdf6ade2bba02796ee382d69f944e503a\012200');
INSERT INTO counterfoil.texts VALUES (1099511627801, 1798751969518661, 0, 2, 'erased', '', 'erased\012r1\012re_1');
INSERT INTO counterfoil.texts VALUES (1099511627802, 1798751970689848, 0, 2, 'recent', '', 'recent\012r1\012pay\01210\012zo\303\253\012memo of recent');
INSERT INTO counterfoil.texts VALUES (1099511627804, 1798751970689848, 0, 2, 'recent', '', 're_1\012pay\01210\012zo\303\253\012memo of recent');
ALTER TABLE ONLY counterfoil.action_rows
    ADD CONSTRAINT action_rows_pkey PRIMARY KEY (generation, time_us, id);
ALTER TABLE ONLY counterfoil.blocks
    ADD CONSTRAINT blocks_pkey PRIMARY KEY (tenant, number);
ALTER TABLE ONLY counterfoil.bodies
    ADD CONSTRAINT bodies_pkey PRIMARY KEY (tenant, key);
ALTER TABLE ONLY counterfoil.entries
    ADD CONSTRAINT entries_pkey PRIMARY KEY (tenant, seq);
ALTER TABLE ONLY counterfoil.fields
    ADD CONSTRAINT fields_pkey PRIMARY KEY (generation, name);
ALTER TABLE ONLY counterfoil.members
    ADD CONSTRAINT members_pkey PRIMARY KEY (generation, member);
ALTER TABLE ONLY counterfoil.seals
    ADD CONSTRAINT seals_pkey PRIMARY KEY (tenant, number);
ALTER TABLE ONLY counterfoil.subscribers
    ADD CONSTRAINT subscribers_pkey PRIMARY KEY (tenant, name);
ALTER TABLE ONLY counterfoil.tallies
    ADD CONSTRAINT tallies_pkey PRIMARY KEY (generation, digits, prefix);
ALTER TABLE ONLY counterfoil.tenants
    ADD CONSTRAINT tenants_pkey PRIMARY KEY (name);
ALTER TABLE ONLY counterfoil.texts
    ADD CONSTRAINT texts_pkey PRIMARY KEY (id);
CREATE INDEX first_deliveries ON counterfoil.entries USING btree (tenant, seq) WHERE ((type = 'webhook.received'::bytea) AND (prev = 0));
CREATE INDEX receipts ON counterfoil.action_rows USING btree (generation, receipt) WHERE (length(receipt) > 0);
CREATE INDEX resident_fields ON counterfoil.fields USING btree (generation, name) WHERE (resident = 1);
CREATE INDEX texts_by_time ON counterfoil.texts USING btree (list, time_us);
CREATE INDEX trigrams ON counterfoil.texts USING gin (counterfoil.trigrams((text || ''::bytea), list));
