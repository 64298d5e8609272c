-- Each stay's worst values, by the rules of the MIMIC Code Repository (Johnson et al.).
-- Reads the tables that mimic_tables.py has cut down to the cohort and to these items.

CREATE TABLE gcs AS
WITH parts AS (
    SELECT stay_id, charttime,
        max(valuenum) FILTER (itemid = 220739) AS eye,
        max(valuenum) FILTER (itemid = 223901) AS motor,
        -- 0 marks a patient who is intubated, and so cannot speak.
        max(CASE WHEN value = 'No Response-ETT' THEN 0 ELSE valuenum END)
            FILTER (itemid = 223900) AS verbal
    FROM charted
    WHERE itemid IN (220739, 223900, 223901)
    GROUP BY ALL
    HAVING coalesce(eye, motor, verbal) IS NOT NULL
), paired AS (
    SELECT *, CASE WHEN charttime - lag(charttime) OVER stay < INTERVAL 6 HOURS
        THEN lag({'eye': eye, 'motor': motor, 'verbal': verbal}) OVER stay END AS earlier
    FROM parts
    WINDOW stay AS (PARTITION BY stay_id ORDER BY charttime)
)
SELECT stay_id, charttime, CASE
    WHEN coalesce(verbal, earlier.verbal) = 0 THEN 15
    WHEN earlier.verbal = 0 THEN coalesce(eye, 4) + verbal + coalesce(motor, 6)
    ELSE coalesce(eye, earlier.eye, 4) + coalesce(verbal, earlier.verbal, 5)
        + coalesce(motor, earlier.motor, 6)
    END AS gcs
FROM paired;

CREATE TABLE ventilation AS
WITH signs AS (
    SELECT stay_id, charttime,
        bool_or(itemid = 226732 AND value IN ('Tracheostomy tube', 'Trach mask')) AS trach,
        bool_or(CASE itemid
            WHEN 226732 THEN value = 'Endotracheal tube'
            WHEN 229314 THEN value IN (
                'APRV', 'APV (cmv)', 'APV (simv)', 'Ambient', '(S) CMV', 'P-CMV', 'SIMV', 'P-SIMV',
                'VS', 'ASV')
            WHEN 223849 THEN value IN (
                '(S) CMV', 'APRV', 'APRV/Biphasic+ApnPress', 'APRV/Biphasic+ApnVol', 'APV (cmv)',
                'Ambient', 'Apnea Ventilation', 'CMV', 'CMV/ASSIST', 'CMV/ASSIST/AutoFlow',
                'CMV/AutoFlow', 'CPAP/PPS', 'CPAP/PSV', 'CPAP/PSV+Apn TCPL', 'CPAP/PSV+ApnPres',
                'CPAP/PSV+ApnVol', 'MMV', 'MMV/AutoFlow', 'MMV/PSV', 'MMV/PSV/AutoFlow', 'P-CMV',
                'PCV+', 'PCV+/PSV', 'PCV+Assist', 'PRES/AC', 'PRVC/AC', 'PRVC/SIMV', 'PSV/SBT',
                'SIMV', 'SIMV/AutoFlow', 'SIMV/PRES', 'SIMV/PSV', 'SIMV/PSV/AutoFlow', 'SIMV/VOL',
                'SYNCHRON MASTER', 'SYNCHRON SLAVE', 'VOL/AC')
            END) AS tube,
        bool_or(itemid = 226732 OR value IN ('NIV', 'NIV-ST', 'DuoPaP')) AS other
    FROM charted
    WHERE itemid IN (226732, 223849, 229314) AND value IS NOT NULL
    GROUP BY ALL
), statuses AS (
    SELECT stay_id, charttime, tube AND NOT trach AS invasive FROM signs WHERE tube OR other
), linked AS (
    SELECT *,
        CASE WHEN lead(charttime) OVER stay - charttime < INTERVAL 14 HOURS
            THEN lead(charttime) OVER stay END AS next_time,
        lead(invasive) OVER stay AS next_invasive,
        lag(invasive) OVER stay AND charttime - lag(charttime) OVER stay < INTERVAL 14 HOURS
            AS continues
    FROM statuses
    WINDOW stay AS (PARTITION BY stay_id ORDER BY charttime)
)
-- A charting holds until the next one. An episode of a single charting does not count.
SELECT stay_id, charttime AS starttime, next_time AS endtime
FROM linked
WHERE invasive AND next_time IS NOT NULL AND (next_invasive OR continues)
UNION ALL
SELECT stay_id, starttime, endtime FROM intubations;

-- FiO2 is written either as a fraction or as a percentage.
CREATE MACRO fraction(x) AS
    CASE WHEN x > 0.2 AND x <= 1 THEN x WHEN x >= 20 AND x <= 100 THEN x / 100 END;

CREATE TABLE ratios AS
WITH gases AS (
    SELECT stay_id, max(charttime) AS charttime,
        max(valuenum) FILTER (itemid = 50821 AND valuenum > 0) AS pao2,
        max(fraction(valuenum)) FILTER (itemid = 50816 AND valuenum != 20) AS fio2
    FROM labs
    GROUP BY stay_id, specimen_id
    HAVING bool_or(itemid = 52033 AND value = 'ART.')
), oxygen AS (
    SELECT stay_id, charttime, max(fraction(valuenum)) AS fio2
    FROM charted
    WHERE itemid = 223835 AND fraction(valuenum) IS NOT NULL
    GROUP BY ALL
)
SELECT g.stay_id,
    g.pao2 / coalesce(
        g.fio2, CASE WHEN g.charttime - o.charttime <= INTERVAL 4 HOURS THEN o.fio2 END
    ) AS ratio,
    EXISTS (
        SELECT 1 FROM ventilation v
        WHERE v.stay_id = g.stay_id AND g.charttime BETWEEN v.starttime AND v.endtime
    ) AS ventilated
FROM gases g ASOF LEFT JOIN oxygen o ON g.stay_id = o.stay_id AND g.charttime >= o.charttime;

-- Only a day that the stay nearly fills says anything about a day's urine.
CREATE TABLE urine_days AS
SELECT stay_id,
    -- Bladder irrigant that went in comes out with the urine.
    greatest(0, sum(CASE WHEN itemid = 227488 AND value > 0 THEN -value ELSE value END))
        * 24 / any_value(hours) AS urine
FROM (
    SELECT *,
        greatest(0, ceil(epoch(charttime - intime) / 86400) - 1) AS day_index,
        least(24, epoch(closes - intime) / 3600 - 24 * day_index) AS hours
    FROM outputs JOIN cohort USING (stay_id)
    WHERE value IS NOT NULL AND charttime BETWEEN intime AND closes
)
WHERE hours >= 22
GROUP BY stay_id, day_index;

CREATE TABLE worst AS
WITH from_labs AS (
    SELECT stay_id,
        min(valuenum) FILTER (itemid = 51265) AS platelets,
        max(valuenum) FILTER (itemid = 50885) AS bilirubin,
        max(valuenum) FILTER (itemid = 50912 AND valuenum <= 150) AS creatinine
    FROM labs WHERE valuenum > 0 GROUP BY ALL
), from_gases AS (
    SELECT stay_id, min(ratio) AS pf_ratio, min(ratio) FILTER (ventilated) AS pf_ratio_ventilated
    FROM ratios GROUP BY ALL
), from_pressures AS (
    SELECT stay_id, min(pressure) AS mean_pressure
    FROM (
        SELECT stay_id, charttime, avg(valuenum) AS pressure
        FROM charted JOIN cohort USING (stay_id)
        WHERE itemid IN (220052, 220181, 225312) AND valuenum > 0 AND valuenum < 300
            AND charttime BETWEEN opens AND closes
        GROUP BY ALL
    ) GROUP BY ALL
), from_gcs AS (
    SELECT stay_id, min(gcs) AS gcs
    FROM gcs JOIN cohort USING (stay_id) WHERE charttime BETWEEN opens AND closes GROUP BY ALL
), from_infusions AS (
    SELECT stay_id,
        max(rate) FILTER (itemid = 221662) AS dopamine,
        max(rate) FILTER (itemid = 221653) AS dobutamine,
        max(rate) FILTER (itemid = 221289) AS epinephrine,
        -- Rows in mg/kg/min with a weight of 1 are mislabelled, and already in µg.
        max(rate * CASE WHEN rateuom = 'mg/kg/min' AND patientweight IS DISTINCT FROM 1
            THEN 1000 ELSE 1 END) FILTER (itemid = 221906) AS norepinephrine
    FROM infusions GROUP BY ALL
), from_urine AS (
    SELECT stay_id, min(urine) AS urine FROM urine_days GROUP BY ALL
)
SELECT stay_id AS id, died, pf_ratio, pf_ratio_ventilated, platelets, bilirubin, mean_pressure,
    coalesce(dopamine, 0) AS dopamine, coalesce(dobutamine, 0) AS dobutamine,
    coalesce(epinephrine, 0) AS epinephrine, coalesce(norepinephrine, 0) AS norepinephrine,
    gcs, creatinine, urine, age, is_male
FROM cohort
LEFT JOIN from_labs USING (stay_id)
LEFT JOIN from_gases USING (stay_id)
LEFT JOIN from_pressures USING (stay_id)
LEFT JOIN from_gcs USING (stay_id)
LEFT JOIN from_infusions USING (stay_id)
LEFT JOIN from_urine USING (stay_id);
