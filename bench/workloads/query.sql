-- Fills, indexes and joins a table: about two seconds of work.
CREATE TABLE item(id INTEGER, code TEXT, price REAL);
WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < 900000)
INSERT INTO item SELECT n, printf('%08x', (n * 2654435761) % 4294967296), n * 0.5 FROM counter;
CREATE INDEX item_by_code ON item(code);
SELECT count(*), sum(a.price) FROM item a JOIN item b ON a.code = b.code;
